# One line of scripts/bench's table. Each input line is "THIRD-BEST THIRD-WORST [VERSION]": ours, then the
# peer's, once for each of its versions. At each rank the peer's figure is the better one.
# Variables: name, title, peer, unit, the layout of those four, and target, as in "<= 1.5".
function better(figure, other) { return unit == "us" ? figure < other : figure > other }

NR == 1 { our_best = $1; our_worst = $2; next }
NR == 2 || better($1, best) { best = $1; version = $3 }
NR == 2 || better($2, worst) { worst = $2 }

END {
  if (version != "") sub(/^UCX/, "UCX " version, peer)
  printf layout, name, title, peer, unit
  if (NR < 2) {
    print " not measured"
    exit
  }
  ratio = our_best / best
  split(target, bound, " ")
  verdict = target == "" ? "" : (bound[1] == "<=" ? ratio <= bound[2] : ratio >= bound[2]) ? "met" : "MISSED"
  printf "%7.3f %7.3f %6.2f  %-7s %-6s | %7.3f %7.3f %6.2f\n", our_best, best, ratio, target, verdict,
    our_worst, worst, our_worst / worst
}
