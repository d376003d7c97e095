# shellcheck shell=bash disable=SC2154  # scripts/setup sets $cache.
# One RocksDB for every profile and every clone. Left alone, Cargo would compile it from source for
# debug, again for release, and again for clippy.

cargo_config=.cargo/config.toml
cargo_config_mark='# Written by scripts/setup. Without this file, Cargo builds RocksDB from source.'

setup_rocksdb() {
    if [ -e $cargo_config ] && [ "$(head -n 1 $cargo_config)" != "$cargo_config_mark" ]; then
        say "$cargo_config is your own, so it decides which RocksDB is used"
        return
    fi

    # The bindings' version ends in that of the RocksDB which they were made for.
    local version
    version=$(sed -n '/^name = "librocksdb-sys"/{n;s/.*+\(.*\)"/\1/p;}' Cargo.lock)
    [ -n "$version" ] || fail "Cargo.lock does not name a version of librocksdb-sys"
    local prebuilt=$cache/rocksdb-$version compiled=$cache/rocksdb-$version-static

    if [ -n "${ROCKSDB_LIB_DIR:-}" ]; then
        link_shared_rocksdb "$ROCKSDB_LIB_DIR"
    elif exists "$prebuilt/conda-meta/rocksdb-$version-*.json"; then
        link_shared_rocksdb "$prebuilt/lib"
    elif [ -f "$compiled/librocksdb.a" ]; then
        link_static_rocksdb "$compiled"
    elif install_from_conda_forge "$prebuilt" "rocksdb=$version"; then
        link_shared_rocksdb "$prebuilt/lib"
    else
        say "compiling RocksDB $version, once. It takes about 32 minutes divided by your cores."
        say "To skip that, press Ctrl-C and install micromamba, which gets it in seconds, or set"
        say "ROCKSDB_LIB_DIR to a folder that holds this version."
        compile_rocksdb "$compiled"
        link_static_rocksdb "$compiled"
    fi
}

# Lets the bindings' own build script do it, so that the options are those of a plain `cargo build`.
compile_rocksdb() {
    local folder=$1 flags=
    # Without these, RocksDB computes its checksums in software.
    if grep -qsw sse4_2 /proc/cpuinfo && grep -qsw pclmulqdq /proc/cpuinfo; then
        flags='-C target-feature=+sse4.2,+pclmulqdq'
    fi
    ROCKSDB_COMPILE=1 RUSTFLAGS=$flags \
        cargo build --release --locked --package librocksdb-sys --target-dir "$folder/target"

    local library
    library=$(find "$folder/target" -name librocksdb.a -path '*/out/*' | head -n 1)
    [ -n "$library" ] || fail "the build left no librocksdb.a under $folder/target"
    mv "$library" "$folder/librocksdb.a"
    rm -rf "$folder/target"
}

# conda-forge's library needs the newer libstdc++ that lies beside it. The linker finds that through
# ROCKSDB_LIB_DIR, and the loader through the rpath, which doctests take from flags of their own.
link_shared_rocksdb() {
    if [ -n "${RUSTFLAGS:-}" ] && [[ $RUSTFLAGS != *"$1"* ]]; then
        say "RUSTFLAGS overrides $cargo_config; add to it: -C link-arg=-Wl,-rpath,$1"
    fi
    write_cargo_config "$1" "
[build]
rustflags = [\"-C\", \"link-arg=-Wl,-rpath,$1\"]
rustdocflags = [\"-C\", \"link-arg=-Wl,-rpath,$1\"]"
}

link_static_rocksdb() {
    write_cargo_config "$1" 'ROCKSDB_STATIC = "1"'
}

# Takes the library's folder and the rest of the file.
write_cargo_config() {
    local text
    text=$(printf '%s\n[env]\nROCKSDB_LIB_DIR = "%s"\n%s' "$cargo_config_mark" "$1" "$2")
    if [ "$(cat $cargo_config 2>/dev/null)" != "$text" ]; then
        say "writing $cargo_config, to use the RocksDB in $1"
        mkdir -p .cargo
        echo "$text" >$cargo_config
    fi
}
