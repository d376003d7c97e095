# shellcheck shell=bash disable=SC2154  # scripts/setup sets $cache and $python_linters.
# What scripts/api-check runs.

schemathesis_version=4.32.5
standardwebhooks_version=1.4.2

setup_api_tools() {
    local missing=() venv=$cache/schemathesis
    have curl || missing+=(curl)
    have jq || missing+=(jq)
    have zbarimg || missing+=(zbar-tools)
    have rsvg-convert || missing+=(librsvg2-bin)
    python3 -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
    install_packages ${missing[@]+"${missing[@]}"}

    if [[ $("$venv/bin/schemathesis" --version 2>/dev/null) != *" $schemathesis_version" ]]; then
        say "installing schemathesis into $venv"
        python3 -m venv --clear "$venv"
        "$venv/bin/pip" install --quiet "schemathesis==$schemathesis_version" >&2
    fi
    # The linters are beside the library, so that mypy sees its types.
    install_python_packages "$cache/standardwebhooks" \
        "standardwebhooks==$standardwebhooks_version" "${python_linters[@]}"
}
