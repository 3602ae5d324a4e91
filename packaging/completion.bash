# shellcheck shell=bash
# Completes tracenote's command lines. Commands, flags and options come from the program's own help.

# Usage: _tracenote_offer WORDS, one on each line. They are matched, never evaluated.
_tracenote_offer() {
	local word

	while IFS= read -r word; do
		[[ $word && $word == "${COMP_WORDS[COMP_CWORD]}"* ]] && COMPREPLY+=("$word")
	done <<<"$1"
	compopt +o default 2>/dev/null
}

_tracenote_options() {
	_tracenote_offer "$("$1" run -X help | sed -nE 's/^  ([a-z.]+=).*/\1/p' | sort -u)"
	compopt -o nospace 2>/dev/null
}

# Usage: _tracenote_value PROGRAM HELP_LINE, for the flag that the line describes.
_tracenote_value() {
	case $2 in
	*' FILE '* | *' OUT '*) ;;
	*' DIR '*) compopt +o default -o dirnames 2>/dev/null ;;
	*' PID '*) _tracenote_offer "$(cd /proc && printf '%s\n' [0-9]*)" ;;
	*' OPTIONS '*) _tracenote_options "$1" ;;
	*' COMMAND '*) _tracenote_offer "$(compgen -c -- "${COMP_WORDS[COMP_CWORD]}")" ;;
	*'--user '*) _tracenote_offer "$(compgen -u)" ;;
	*'--name '*)
		_tracenote_offer "$(ls "${TRACENOTE_RUNTIME_DIR:-/run/tracenote}" 2>/dev/null)"
		;;
	# The help for a choice ends in "a, b or c".
	*) _tracenote_offer "$(grep -oE '([a-z]+, )*[a-z]+ or [a-z]+$' <<<"$2" | sed -E 's/, | or /\n/g')" ;;
	esac
}

_tracenote() {
	local program=${1/#\~/$HOME} current=$2 previous=$3 command=${COMP_WORDS[1]} help line i

	COMPREPLY=()
	if ((COMP_CWORD == 1)) || [[ $previous == help && $COMP_CWORD == 2 ]]; then
		_tracenote_offer "$("$program" --help | sed -nE 's/^  ([a-z]+) .*/\1/p')"
		[[ $current != -* ]] || _tracenote_offer $'--help\n--version'
		return 0
	fi
	for ((i = 2; i < COMP_CWORD; i++)); do
		[[ ${COMP_WORDS[i]} != -- ]] || return 0
	done
	help=$("$program" help "$command" 2>/dev/null | grep -E '^ +(-[a-zA-Z], )?--')
	if [[ $previous =~ ^--?[a-zA-Z-]+$ ]] &&
		line=$(grep -E -- "^ +($previous, --[a-z-]+|(-., )?$previous) [A-Z]+ " <<<"$help"); then
		_tracenote_value "$program" "$line"
	elif [[ $current == -* ]]; then
		_tracenote_offer "$(sed -E 's/^ +(-., )?(--[a-z-]+).*/\2/' <<<"$help")"$'\n--help'
	elif [[ $command == set ]]; then
		_tracenote_options "$program"
	fi
	return 0
}

complete -o default -F _tracenote tracenote
