# Installing graphite-carbon would start a service on every interface, so its files are only unpacked.
debian_packages python3-twisted python3-cachetools python3-urllib3 python3-six python3-whisper
[ -x "$ENVS/carbon/usr/bin/carbon-cache" ] && exit

download="$(mktemp -d)"
trap 'rm -rf "$download"' EXIT
chmod a+rwx "$download"
as_root apt-get update -qq
(cd "$download" && apt-get download -qq graphite-carbon)
dpkg-deb --extract "$download"/*.deb "$ENVS/carbon"
