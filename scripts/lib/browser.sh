# shellcheck shell=bash disable=SC2154  # scripts/setup sets $cache.
# What the console's tests run.

browser_packages=(playwright==1.66.1 pytest==9.2.0 ruff==0.17.8 mypy==2.5.0)

setup_browser() {
    local missing=() venv=$cache/browser
    have chromium || have chromium-browser || missing+=(chromium fonts-inter)
    python3 -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
    install_packages ${missing[@]+"${missing[@]}"}

    if [[ $(cat "$venv/installed" 2>/dev/null) != "${browser_packages[*]}" ]]; then
        say "installing ${browser_packages[*]} into $venv"
        python3 -m venv --clear "$venv"
        "$venv/bin/pip" install --quiet "${browser_packages[@]}" >&2
        echo "${browser_packages[*]}" >"$venv/installed"
    fi
}
