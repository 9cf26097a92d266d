# Draws latency and bandwidth by message size as SVG.
# Input lines: SIZE DAPPLE-LATENCY UCX-LATENCY DAPPLE-BANDWIDTH UCX-BANDWIDTH, in rising size.
{
  size[NR] = $1
  for (i = 2; i <= 5; i++) figure[NR, i] = $i
}

function x_of(row) { return left + width * log(size[row] / size[1]) / log(size[NR] / size[1]) }
function scaled(value) { return logarithmic ? log(value) : value }
function y_of(value) {
  return top + height * (scaled(high) - scaled(value)) / (scaled(high) - scaled(low))
}

function text(x, y, anchor, style, words) {
  printf "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"%s\"%s>%s</text>\n", x, y, anchor, style, words
}

function size_text(bytes) {
  return bytes >= 1048576 ? bytes / 1048576 "M" : bytes >= 1024 ? bytes / 1024 "K" : bytes
}

function curve(column, colour, dashes, name, place,    row, points) {
  for (row = 1; row <= NR; row++) points = points sprintf(" %.1f,%.1f", x_of(row), y_of(figure[row, column]))
  printf "<polyline fill=\"none\" stroke=\"%s\" stroke-width=\"2\"%s points=\"%s\"/>\n", colour, dashes, substr(points, 2)
  printf "<path d=\"M%d %dh24\" stroke=\"%s\" stroke-width=\"2\"%s/>\n", left + 12, place - 4, colour, dashes
  text(left + 42, place, "start", "", name)
}

# Sets low, high and step, which is a factor on a logarithmic axis.
function choose_axis(column,    row, i, least, most) {
  least = most = figure[1, column]
  for (row = 1; row <= NR; row++) {
    for (i = column; i <= column + 1; i++) {
      if (figure[row, i] < least) least = figure[row, i]
      if (figure[row, i] > most) most = figure[row, i]
    }
  }
  if (logarithmic) {
    step = 10
    for (low = 1e6; low > least; low /= step) continue
    for (high = low * step; high < most; high *= step) continue
  } else {
    for (step = 1e-3; step * 12 < most; step *= 10) continue
    if (step * 6 < most) step *= 2
    low = 0
    high = step * (int(most / step) + 1)
  }
}

function panel(column, title,    value, row) {
  choose_axis(column)
  text(left + width / 2, top - 14, "middle", " font-weight=\"bold\"", title)
  for (value = low; value <= high * 1.001; value = logarithmic ? value * step : value + step) {
    printf "<path d=\"M%d %.1fh%d\" stroke=\"#ddd\"/>\n", left, y_of(value), width
    text(left - 6, y_of(value) + 4, "end", "", value)
  }
  for (row = 1; row <= NR; row++) text(x_of(row), top + height + 18, "middle", "", size_text(size[row]))
  text(left + width / 2, top + height + 38, "middle", "", "message size in bytes")
  curve(column, "#0072b2", "", "dapple-shm", top + 20)
  curve(column + 1, "#d55e00", " stroke-dasharray=\"6 3\"", "UCX", top + 38)
}

END {
  top = 40; width = 360; height = 250
  print "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 880 340\" font-family=\"sans-serif\" font-size=\"12\">"
  print "<rect width=\"880\" height=\"340\" fill=\"white\"/>"
  left = 50; logarithmic = 1
  panel(2, "Send latency in microseconds (lower is better)")
  left = 490; logarithmic = 0
  panel(4, "Send bandwidth in GB/s (higher is better)")
  print "</svg>"
}
