# shellcheck shell=bash
# Functions for fetching Debian's packages without installing them.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/tracenote
debian_keyring=/usr/share/keyrings/debian-archive-keyring.gpg

# Prints a folder of ours that other users can read.
public_cache() {
	local folder=/var/tmp/tracenote-$UID

	mkdir -p "$folder" && [[ -O $folder && ! -L $folder ]] && chmod 755 "$folder" && echo "$folder" && return
	echo "$folder belongs to another user; remove it" >&2
	return 1
}

# The one that this machine uses.
debian_mirror() {
	# shellcheck disable=SC2016 # apt expands it
	apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m 1 '/debian/$'
}

# Runs an apt command against package lists of our own, for any architecture and as any user.
# They are those of the Debian release in $release, or else of this machine's.
private_apt() {
	local architecture=$1 command=$2 state=$cache/apt-$1${release:+-$release}
	shift 2
	local options=(-o "APT::Architecture=$architecture" -o "APT::Architectures::=$architecture"
		-o "Dir::State=$state" -o "Dir::State::Status=$state/status" -o "Dir::Cache=$state"
		-o APT::Sandbox::User=root -o Debug::NoLocking=1)

	[[ ! ${release:-} ]] || options+=(-o "Dir::Etc::SourceList=$state/sources.list" -o Dir::Etc::SourceParts=-)
	if [[ ! $(find "$state/status" -mmin -600 2>/dev/null) ]]; then
		mkdir -p "$state/lists/partial" "$state/archives/partial"
		echo "deb [signed-by=$debian_keyring] $(debian_mirror) ${release:-} main" >"$state/sources.list"
		touch -d 2000-01-01 "$state/status"
		apt-get "${options[@]}" -qq update >&2 || return
		touch "$state/status"
	fi
	"$command" "${options[@]}" "$@"
}

# Usage: unpack_packages ARCHITECTURE FOLDER PACKAGE... The folder appears only once it is whole.
unpack_packages() {
	local architecture=$1 folder=$2 package
	shift 2

	echo "Downloading Debian's $architecture packages: $*" >&2
	rm -rf "$folder.unpacking" && mkdir -p "$folder.unpacking/packages/partial"
	private_apt "$architecture" apt-get -qq -y --download-only --no-install-recommends \
		-o "Dir::Cache::Archives=$folder.unpacking/packages" install "$@" >&2
	for package in "$folder.unpacking"/packages/*.deb; do
		dpkg -x "$package" "$folder.unpacking"
	done
	rm -r "$folder.unpacking/packages"
	mv "$folder.unpacking" "$folder"
}
