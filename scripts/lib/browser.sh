# shellcheck shell=bash disable=SC2154  # scripts/setup sets $cache and $python_linters.
# What the console's tests run.

browser_packages=(playwright==1.66.1 pytest==9.2.0)

# The OpenID provider that the tests sign in through. Installing its package would enable and start
# a system service, so the package is unpacked into the cache, and only what it needs is installed.
setup_glewlwyd() {
    local work=$cache/glewlwyd.partial pages=/usr/share/glewlwyd/webapp libraries
    if [ -d $pages ] && "$cache/glewlwyd/usr/bin/glewlwyd" --version &>/dev/null; then return; fi
    if ! have apt-get; then
        say "the tests of single sign-on will fail: they need Debian's package of glewlwyd"
        return
    fi
    install_packages glewlwyd-common
    rm -rf "$work" "$cache/glewlwyd"
    mkdir -p "$work"
    say "unpacking glewlwyd into $cache/glewlwyd"
    (cd "$work" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download glewlwyd >&2) ||
        fail "apt-get could not download glewlwyd"
    mapfile -t libraries < <(dpkg-deb --field "$work"/*.deb Depends | grep -oP '(^|, )\Klib[^ ,]+')
    install_packages "${libraries[@]}"
    dpkg-deb --extract "$work"/*.deb "$work/root"
    mv "$work/root" "$cache/glewlwyd"
    rm -rf "$work"
}

setup_browser() {
    local missing=()
    have chromium || have chromium-browser || missing+=(chromium fonts-inter)
    python3 -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
    have openssl || missing+=(openssl)
    install_packages ${missing[@]+"${missing[@]}"}
    setup_glewlwyd

    install_python_packages "$cache/browser" "${browser_packages[@]}" "${python_linters[@]}"
}
