#!/usr/bin/env bash
# Installs the outside programs that the tests in this folder run: every script in install.d/, or only those named
# (`install.sh mlflow chromium`). What is already there is left alone, and no system service is started.
set -euo pipefail
here="$(cd "$(dirname "$0")" && pwd)"

# Set HOOKSTEP_ENVS to share one set of environments between checkouts.
export ENVS="${HOOKSTEP_ENVS:-$(cd "$here/../.." && pwd)/.envs}"
mkdir -p "$ENVS"

# conda_env NAME SPEC...: makes $ENVS/NAME from conda-forge, unless it was made from the same specs.
conda_env() {
  local prefix="$ENVS/$1"
  shift
  [ "$(cat "$prefix/.specs" 2>/dev/null)" = "$*" ] && return
  if ! command -v micromamba >/dev/null; then
    echo "micromamba is needed to install $*. See https://mamba.readthedocs.io for how to get it." >&2
    return 1
  fi
  rm -rf "$prefix"
  micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@"
  echo "$*" >"$prefix/.specs"
}

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# debian_packages NAME...: installs those that are missing. Not for packages that start a service.
debian_packages() {
  local missing=()
  for package in "$@"; do
    [ "$(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
  done
  [ ${#missing[@]} = 0 ] && return
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --no-install-recommends -o DPkg::Lock::Timeout=600 "${missing[@]}" >/dev/null
}

export -f conda_env as_root debian_packages

scripts=("$here"/install.d/*.sh)
if [ $# -gt 0 ]; then
  scripts=()
  for name in "$@"; do scripts+=("$here/install.d/$name.sh"); done
fi
for script in "${scripts[@]}"; do
  echo "Installing $(basename "$script" .sh)"
  bash -euo pipefail "$script"
done
