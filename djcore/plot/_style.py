"""The report's style sheet."""

STYLE = """
:root { color-scheme: light dark; --ink: #1f2630; --soft: #5d6875; --paper: #fff; --card: #f6f8fa;
  --line: #dde2e8; --blue: 56 132 214; --orange: 240 130 40; --for: #ad4e00; --against: #1c62ad }
@media screen and (prefers-color-scheme: dark) {
  :root { --ink: #e4e8ed; --soft: #9aa5b1; --paper: #14181d; --card: #1d232a; --line: #323a44;
    --for: #ffab66; --against: #7fb8f5 } }
* { box-sizing: border-box; print-color-adjust: exact }
body { max-width: 1040px; margin: 0 auto; padding: 32px 20px 64px; background: var(--paper);
  color: var(--ink); font: 15px/1.5 system-ui, "Segoe UI", Helvetica, Arial, sans-serif }
h1 { margin: 0; font-size: 28px; line-height: 1.25 }
h2 { margin: 40px 0 8px; font-size: 19px }
h1, article, .words, .topics, .pairs td:not(:last-child), .numbers td:first-child {
  overflow-wrap: anywhere }
small, .note, dt { color: var(--soft) }
.note { margin: 4px 0 12px; font-size: 14px }
dl { display: flex; flex-wrap: wrap; gap: 12px; margin: 20px 0 10px }
dl div { flex: 1 1 100px; padding: 12px 16px; background: var(--card); border-radius: 8px;
  white-space: nowrap }
dt { font-size: 13px }
dd { margin: 0; font-size: 26px; font-weight: 600 }
.wide { overflow-x: auto }
.halves { display: flex; flex-wrap: wrap; gap: 0 48px }
.halves section { flex: 1 1 340px; min-width: 0 }
table { width: 100%; border-collapse: collapse; font-size: 14px;
  font-variant-numeric: tabular-nums }
th, td { padding: 4px 12px 4px 0; border-bottom: 1px solid var(--line); text-align: left }
th { font-weight: 600 }
.numbers tr > :not(:first-child), .pairs tr > :last-child, .share { text-align: right }
.numbers td:last-child { width: 24%; padding: 0 0 0 12px }
.track { background: var(--card) }
.track div { height: 8px; background: rgb(var(--blue)); border-radius: 2px }
.matrix { width: auto; font-size: 11.5px }
.matrix td { min-width: 27px; height: 27px; padding: 0 3px; border: 1px solid var(--line);
  text-align: center }
.matrix th { padding: 0 8px 0 0; border: 0; font-weight: 400; text-align: right;
  line-height: 1.1; overflow-wrap: anywhere }
.matrix tr:not(.predicted) th { min-width: 96px }
.matrix .predicted > * { padding: 0 0 6px; border: 0; text-align: center; vertical-align: bottom }
.matrix:not(.few) span { display: inline-block; writing-mode: vertical-rl; rotate: 180deg;
  max-height: 300px; text-align: left; text-orientation: sideways }
.few { font-size: 14px }
.few td { min-width: 96px; height: 72px }
.few .predicted > * { max-width: 120px; height: auto }
.listing { font: 13px/1.6 ui-monospace, Menlo, Consolas, monospace; white-space: pre-wrap;
  overflow-wrap: anywhere }
svg { width: 100%; max-width: 440px; font-size: 11px; fill: var(--soft) }
.grid { stroke: var(--line); fill: none }
.ideal { stroke: var(--soft); stroke-dasharray: 4 4 }
polyline { fill: none; stroke: rgb(var(--blue)); stroke-width: 2 }
circle { fill: rgb(var(--blue)); stroke: var(--paper) }
.words { display: flex; flex-wrap: wrap; gap: 4px; margin: 0; padding: 0; font-size: 13px }
.words li { padding: 0 8px; list-style: none; background: var(--card); border-radius: 4px }
.topics th { width: 26% }
.topics td { padding-block: 6px }
article { margin: 12px 0; padding: 12px 16px; border: 1px solid var(--line); border-radius: 8px;
  break-inside: avoid; overflow: hidden }
article header { display: flex; flex-wrap: wrap; gap: 0 24px; align-items: baseline;
  margin-bottom: 8px }
.id { margin-left: auto }
.text { margin: 8px 0; font-size: 14px; line-height: 1.65 }
.cells tr > * { padding-block: 1px; border: 0; font-size: 13px; font-weight: 400 }
.cells th { width: 22%; color: var(--soft) }
.cells .bar { width: 36% }
.bar div { height: 10px }
.share { white-space: nowrap }
mark { color: inherit; border-radius: 3px }
.for { color: var(--for) }
.against { color: var(--against) }
.for1 { background: rgb(var(--orange) / .16) }
.for2 { background: rgb(var(--orange) / .38) }
.for3 { background: rgb(var(--orange) / .68) }
.against1 { background: rgb(var(--blue) / .14) }
.against2 { background: rgb(var(--blue) / .33) }
.against3 { background: rgb(var(--blue) / .58) }
"""
