#!/usr/bin/env bash
# Installs the last commit as a user would, and runs the main job outside the checkout: installs.sh PYTHON UV
set -euo pipefail
python=$(realpath -s "$1") uv=$(realpath "$2") checkout=$(git rev-parse --show-toplevel)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

git clone --quiet "$checkout" clone
"$uv" build --quiet --python "$python" --out-dir dist clone
wheel=$(echo "$work"/dist/*.whl) url="git+file://$work/clone"

main_job() {
    "$1" all clone/sample_data/pumps.csv --target power --learner linear -o pumps.rdz --overwrite
    "$1" decode pumps.rdz -o train.parquet --overwrite
    "$1" inspect pumps.rdz --quiet
}

with_pip() {
    venv/bin/pip install --quiet --disable-pip-version-check --no-compile "$1"
    main_job venv/bin/reduce
    # Without the extra, the page is refused with the cure.
    [[ $(venv/bin/reduce report pumps.rdz.json -o page.html 2>&1) == *"pip install '.[plot]'"* ]]
    venv/bin/pip uninstall --quiet --yes reduce-tables
    echo "pip installs $1"
}

with_uv() {
    UV_TOOL_DIR=tools UV_TOOL_BIN_DIR=$work/bin PATH=$work/bin:$PATH \
        "$uv" tool install --quiet --force --python "$python" "reduce-tables[plot] @ $1"
    main_job bin/reduce
    bin/reduce report pumps.rdz.json -o page.html --overwrite
    echo "uv installs $1"
}

"$python" -m venv venv
with_pip "$wheel"
with_pip "$url"
with_uv "file://$wheel"
with_uv "$url"
