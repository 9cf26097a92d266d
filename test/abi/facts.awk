# Turns a table of ABI facts into a C file that compiles only if each of them holds.
#
#   typedef NAME TYPE SIZE       enum NAME ENUMERATION VALUE     macro NAME VALUE
#   struct|union NAME SIZE ALIGNMENT                             field OWNER.MEMBER TYPE OFFSET SIZE
#   function NAME RESULT PARAMETER...                            alias NAME TARGET
#   string NAME TEXT             call NAME ARGUMENT_COUNT        (a macro over dat_extension_op)
#
# The soname and symbol rows are for check-exports.
BEGIN { FS = "\t" }

function holds(condition) {
  printf "_Static_assert(%s, \"%s %s\");\n", condition, $1, $2
  facts++
}

function same_type(left, right) {
  return right ~ /<anon>/ ? "1" : "__builtin_types_compatible_p(" left ", " right ")"
}

function is_defined() {
  printf "#ifndef %s\n#error \"%s %s\"\n#endif\n", $2, $1, $2
  facts++
}

$1 == "typedef" { holds("sizeof(" $2 ") == " $4 " && " same_type($2, $3)) }
$1 == "enum" || $1 == "macro" { holds("(long long)(" $2 ") == " $NF "LL") }
$1 == "struct" || $1 == "union" { holds("sizeof(" $2 ") == " $3 " && _Alignof(" $2 ") == " $4) }
$1 == "string" { holds("__builtin_strcmp(" $2 ", \"" $3 "\") == 0") }
$1 == "alias" { is_defined() }

$1 == "field" {
  owner = substr($2, 1, index($2, ".") - 1)
  member = substr($2, index($2, ".") + 1)
  value = "((" owner "*)0)->" member
  holds("offsetof(" owner ", " member ") == " $4 " && sizeof(" value ") == " $5 " && " \
        same_type("__typeof__(" value ")", $3))
}

# A function's upper-case twin, where there is one, must take the same arguments.
$1 == "function" {
  types = parameters = arguments = ""
  for (i = 4; i <= NF; i++) {
    comma = i > 4 ? ", " : ""
    types = types comma $i
    parameters = parameters comma $i " a" i
    arguments = arguments comma "a" i
  }
  holds(same_type("__typeof__(" $2 ")", $3 " (" types ")"))
  if ($2 !~ /^dat_(ia_openv|ia_close|registry_.*|strerror|extension_op)$/) {
    printf "%s twin_%s(%s) { return %s(%s); }\n", $3, $2, parameters, toupper($2), arguments
  }
}

# A 0 converts to every type that these macros cast to, the union DAT_CONTEXT included.
$1 == "call" {
  arguments = "(DAT_UINT64)0"
  for (i = 1; i < $3; i++) arguments = arguments ", (DAT_UINT64)0"
  holds("sizeof(" $2 "(" arguments ")) == sizeof(DAT_RETURN)")
}

END { printf "/* %d facts */\n", facts }
