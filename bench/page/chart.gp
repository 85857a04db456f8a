# Draws bars.tsv, from the current directory, as SVG on standard output.

set encoding utf8
set terminal svg size 960,330 font "Helvetica,Arial,sans-serif,13" background "white" noenhanced
set datafile separator tab

# The file has these cases in this order, and in each the same drivers in the same order.
titles = "Insert Lookup Upsert Update"
DRIVER = 2; MEDIAN = 4; LOW = 5; HIGH = 6

stats "bars.tsv" skip 1 using HIGH nooutput
drivers = STATS_records / words(titles)
right = STATS_max * 1.35
caption(driver) = panel == 1 ? driver : ""
past_line(x) = (x > 1 ? x : 1) + right * 0.03
colour(driver) = strstrt(driver, "PQB_MERGE") ? 0x1f5fa8 : \
    strstrt(driver, "libpqbatch") ? 0x7fb0e0 : 0xb8b8b8

set xrange [0:right]
set yrange [drivers - 0.4:-0.6]
set xtics 1 nomirror format "%g×" textcolor "#555555"
set ytics scale 0 nomirror
set border 1 linecolor "#555555"
set style fill solid noborder
set errorbars small
unset key
set arrow from 1, graph 0 to 1, graph 1 nohead linecolor "#555555" back

set multiplot layout 1,4 margins 0.32,0.99,0.15,0.79 spacing 0.02 \
    title "Speed against a hand-tuned libpq pipeline (1×), 1,000 statements a batch. Longer is faster."
rows = '"bars.tsv" skip 1 every ::(panel - 1) * drivers::panel * drivers - 1'
do for [panel = 1:words(titles)] {
    set title word(titles, panel) offset 0,-0.6
    plot @rows using (column(MEDIAN) / 2):0:(column(MEDIAN) / 2):(0.36):(colour(strcol(DRIVER))): \
            yticlabels(caption(strcol(DRIVER))) with boxxyerror linecolor rgb variable, \
        @rows using MEDIAN:0:LOW:HIGH with xerrorbars pointtype -1 linecolor "black", \
        @rows using (past_line(column(HIGH))):0:(sprintf("%.2f", column(MEDIAN))) \
            with labels left font ",12"
}
unset multiplot
