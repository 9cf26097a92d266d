# Reads the output of "ctest --verbose". Appends "passed|failed|skipped NAME" to the file `results`
# for each case, and prints the end of each failed test's output. A test that reports no cases of
# its own, as GoogleTest and stock-suite do, is one case. `status` is ctest's exit status.

function note(number, verdict, name) {
  cases[number, ++case_count[number]] = verdict SUBSEP name
  seen[number, verdict] = 1
}

match($0, /^[0-9]+: /) {
  number = $1 + 0
  line = substr($0, RLENGTH + 1)
  split(substr(line, 14), words, /[ ,]/)
  if (line ~ /^\[       OK \] /) note(number, "passed", words[1])
  else if (line ~ /^\[  SKIPPED \] [^ ]+\..* \([0-9]+ ms\)$/) note(number, "skipped", words[1])
  else if (line ~ /^\[  FAILED  \] .* \([0-9]+ ms\)$/) note(number, "failed", words[1])
  else if (line ~ /^ok /) note(number, "passed", $3)
  else if (line ~ /^FAIL [^ ]+:/) note(number, "failed", $3)

  if (line ~ /^(\[       OK \] |\[----------\] |ok |Working Directory: |Test timeout computed |$)/) {
    if (output[number, line_count[number]] ~ /^\[ RUN /) line_count[number]--
  } else {
    output[number, ++line_count[number]] = line
  }
  next
}

match($0, /^ *[0-9]+\/[0-9]+ Test +#[0-9]+: /) {
  number = substr($3, 2) + 0
  test = stage "/" $4
  verdict = $0 ~ / Passed / ? "passed" : $0 ~ /\*\*\*Skipped/ ? "skipped" : "failed"
  if (!((number, verdict) in seen)) note(number, verdict, "")
  for (i = 1; i <= case_count[number]; i++) {
    split(cases[number, i], parts, SUBSEP)
    print parts[1], test, parts[2] >>results
  }
  if ((number, "failed") in seen || (number, "skipped") in seen) {
    print "--- " test
    for (i = line_count[number] > 60 ? line_count[number] - 59 : 1; i <= line_count[number]; i++) print output[number, i]
  }
  if (verdict == "failed") explained = 1
}

END {
  if (status != 0 && !explained) print "failed", stage, "(ctest exit status " status ")" >>results
}
