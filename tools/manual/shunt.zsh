#compdef shunt
# zsh completion for shunt(8)

_shunt() {
	# generated: zsh-tables
	# end of generated
	local i prev=$words[CURRENT-1]
	local -a operands instance offers

	for ((i = 2; i < CURRENT; i++)); do
		case $words[i] in
		--instance) instance=(--instance $words[i+1]); ((i++)) ;;
		--instance=*) instance=($words[i]) ;;
		-c | -i) ((i++)) ;;
		-*) (($+values[$words[i]])) && ((i++)) ;;
		*) operands+=($words[i]) ;;
		esac
	done
	compset -P '--*=' && prev=${IPREFIX%=}

	if [[ $prev == (-c|--config) || $operands == check && $PREFIX != -* ]]; then
		_files
	elif [[ $prev == (-i|--interfaces) ]]; then
		_net_interfaces
	elif (($+values[$prev])); then
		compadd -- ${=values[$prev]}
	elif [[ $PREFIX == -* ]]; then
		offers=(${(f)flags[${operands[1]:-status}]})
		_describe option offers
	else
		case "$operands" in
		'') offers=(${(f)subcommands}) ;;
		help) offers=(${(f)subcommands} settings) ;;
		add) offers=(upstream service) ;;
		status | set | remove | trip | bypass | reset)
			offers=($($words[1] status $instance 2>/dev/null |
				awk 'NR == 1 && $1 != "CIRCUIT" || !NF { exit } NR > 1 { print $1 }'))
			;;
		esac
		_describe argument offers
	fi
}

_shunt "$@"
