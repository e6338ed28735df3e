# One table of the FAA Wildlife Strike Database, from the npm package vega-datasets.
[ -f "$ENVS/birdstrikes/birdstrikes.csv" ] && exit

mkdir -p "$ENVS/birdstrikes"
cd "$ENVS/birdstrikes"
tarball="$(npm pack --silent vega-datasets@3.3.1)"
tar --extract --file "$tarball" --strip-components 2 package/data/birdstrikes.csv
rm "$tarball"
