# shellcheck shell=bash
# The compilers and linters.

setup_toolchain() {
    if [ "$(uname)" = Darwin ]; then
        xcode-select --print-path >/dev/null 2>&1 || fail "run: xcode-select --install"
    else
        local missing=()
        have make || missing+=(make)
        have c++ || missing+=(g++)
        have_libclang || missing+=(libclang-dev)
        # Cargo downloads crates over HTTPS, and a minimal image trusts nobody.
        if have apt-get && [ ! -s /etc/ssl/certs/ca-certificates.crt ]; then
            missing+=(ca-certificates)
        fi
        install_packages ${missing[@]+"${missing[@]}"}
    fi
    setup_rust
}

# RocksDB's Rust bindings are generated from its header, even for a library that is already built.
have_libclang() {
    [ -n "${LIBCLANG_PATH:-}" ] ||
        exists '/usr/lib/llvm*/lib/libclang.so' '/usr/lib*/libclang.so*' '/usr/local/lib/libclang.so*'
}

setup_rust() {
    local needed found
    needed=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
    found=$(cargo --version 2>/dev/null | cut -d ' ' -f 2) || true
    if printf '%s\n' "$needed" "$found" | sort -C -V; then return; fi

    if have rustup; then
        say "installing Rust $needed with rustup, for this folder only"
        rustup toolchain install "$needed" --profile minimal >&2
        rustup override set "$needed" >&2
    elif have apt-get; then
        # The distributions' own Rust is too old.
        have curl || install_packages curl
        say "installing rustup and Rust $needed into ${CARGO_HOME:-$HOME/.cargo}"
        curl --proto '=https' --tlsv1.2 --silent --show-error --fail https://sh.rustup.rs |
            sh -s -- -y --no-modify-path --profile minimal --default-toolchain "$needed" >&2
    else
        fail "install Rust $needed or later: https://rustup.rs"
    fi
}

setup_linters() {
    if cargo fmt --version >/dev/null 2>&1 && cargo clippy --version >/dev/null 2>&1; then return; fi
    have rustup || fail "install rustfmt and clippy for your Rust"
    say "installing rustfmt and clippy with rustup"
    rustup component add rustfmt clippy >&2
}
