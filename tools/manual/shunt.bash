# bash completion for shunt(8)
# shellcheck shell=bash disable=SC2154,SC2207

_shunt_circuits() {
	"$1" status "${@:2}" 2>/dev/null |
		awk 'NR == 1 && $1 != "CIRCUIT" || !NF { exit } NR > 1 { print $1 }'
}

_shunt() {
	# generated: bash-tables
	# end of generated
	local cur prev words cword i offers='' operands=() instance=()
	_init_completion -s -n : || return

	for ((i = 1; i < cword; i++)); do
		case ${words[i]} in
		--instance) instance=(--instance "${words[++i]}") ;;
		--instance=*) instance=("${words[i]}") ;;
		-c | -i) ((i++)) ;;
		-*) [[ ${values[${words[i]}]+set} ]] && ((i++)) ;;
		*) operands+=("${words[i]}") ;;
		esac
	done

	if [[ $prev == -c || $prev == --config || ${operands[*]} == check && $cur != -* ]]; then
		_filedir
		return
	elif [[ $prev == -i || $prev == --interfaces ]]; then
		_available_interfaces
		return
	elif [[ $prev == --* && ${values[$prev]+set} ]]; then
		offers=${values[$prev]}
	elif [[ $cur == -* ]]; then
		offers=${flags[${operands[0]:-status}]}
	else
		case ${operands[*]} in
		'') offers=$subcommands ;;
		help) offers="$subcommands settings" ;;
		add) offers='upstream service' ;;
		status | set | remove | trip | bypass | reset | report)
			offers=$(_shunt_circuits "$1" "${instance[@]}")
			;;
		esac
	fi
	COMPREPLY=($(compgen -W "$offers" -- "$cur"))
}

complete -F _shunt shunt
