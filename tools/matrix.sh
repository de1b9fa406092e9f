#!/usr/bin/env bash
# `make test-matrix`: the oldest and the newest ansible-core, and the oldest Python of hosts.
set -euo pipefail
cd "$(dirname "$0")/.."
project=$PWD
work=${XDG_CACHE_HOME:-$HOME/.cache}/quietcore-lab/matrix
trap 'python -m lab down containers' EXIT

# Arguments: a Python version, and what to install. Puts the environment first on the path.
enter() {
    local python=python$1 folder=$work/$1
    shift
    if ! "$python" -c '' 2>/dev/null; then
        command -v micromamba >/dev/null || { echo "This needs $python or micromamba on the path." >&2; exit 1; }
        [ -e "$folder-base" ] || micromamba create --quiet --yes -p "$folder-base" -c conda-forge "${python/python/python=}"
        python=$folder-base/bin/python
    fi
    "$python" -m venv "$folder"
    "$folder/bin/pip" install --quiet --upgrade pytest-xdist hypothesis "$@"
    PATH=$folder/bin:$PATH
}

controller() (
    enter "$1" "$2" molecule ansible-runner
    ansible --version | sed -n 1p
    # The lab's plays fail on a deprecation warning by themselves.
    pytest -q -n auto --ignore tests/unit/report/test_page.py
    for step in destroy create prepare converge destroy; do
        molecule --base-config .config/molecule/config.yml $step -s default
    done 2>&1 | tee "$work/molecule.log"
    # Molecule runs `ansible-config dump`, which warns about two of Ansible's own callback plugins.
    if grep "DEPRECATION WARNING" "$work/molecule.log" | grep -vE '(oneline|tree) has been deprecated'; then exit 1; fi
)

# The unit tests run the hosts' code in their own process. 2.15 is the last ansible-core that installs there.
hosts() (
    enter 3.9 'ansible-core==2.15.*'
    # What is left out tests only the controller or our own tools, which never run on 3.9.
    pytest -q -n auto tests/unit --ignore tests/unit/report/test_page.py --ignore tests/unit/steps/test_private_ansible.py \
        --ignore tests/unit/project/test_causes_scoring.py --ignore tests/unit/project/test_latency_figures.py \
        --deselect tests/unit/capture/test_export_arguments.py::test_only_the_owner_can_read_an_export_or_its_drafts
)

sanity() (
    enter 3.13 ansible-core
    rm -rf "$work/sanity"
    ansible-galaxy collection build --output-path "$work/sanity"
    ANSIBLE_COLLECTIONS_PATH=$work/sanity ansible-galaxy collection install "$work"/sanity/*.tar.gz
    cd "$work/sanity/ansible_collections/quietcore/linux"
    export HOME=$work/home
    mkdir -p ~/.ansible/test/cache
    pinned=$(python -c 'from ansible_test._internal.python_requirements import get_venv_packages as pins
from ansible_test._internal.host_configs import NativePythonConfig as Python
print(pins(Python("3.13"))["pip"])')
    cp "$project/tests/sanity/get_pip.py" ~/.ansible/test/cache/"get_pip_${pinned//./_}.py"
    release=$(python -c 'from ansible.release import __version__ as version; print(*version.split(".")[:2], sep=".")')
    install -D -m 644 "$project/tests/sanity/ignore.txt" "tests/sanity/ignore-$release.txt"
    # The requirements of its pylint are not all on a package index.
    ansible-test sanity --python 3.13 --skip-test pylint
)

mkdir -p "$work"
for part in ${PARTS:-hosts oldest newest sanity}; do
    case $part in
        oldest) controller 3.11 "ansible-core==$(grep -o '2[.][0-9.]*' meta/runtime.yml)" ;;
        newest) controller 3.13 ansible-core ;;
        *) $part ;;
    esac
done
