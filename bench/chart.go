package main

import (
	"errors"
	"html/template"
	"os"
)

// chart has a panel of bars for each case with a caption.
type chart struct {
	Captions []chartRow
	Bars     []chartRow
	Height   int
}

type chartRow struct {
	Y                   int
	Label, Value, Color string
	Width               float64
}

func (c *chart) add(bench benchCase, r results) {
	if bench.caption == "" {
		return
	}
	const rowHeight, longestBar = 22, 420
	m, most := bench.metrics[0], 0.0
	for _, who := range bench.contenders {
		most = max(most, r.median(who.name, m))
	}
	c.Height += rowHeight
	c.Captions = append(c.Captions, chartRow{Y: c.Height, Label: bench.caption})
	for i, who := range bench.contenders {
		c.Height += rowHeight
		value, color := r.median(who.name, m), "#9aa0a6"
		if i == 0 {
			color = "#1a73e8"
		}
		c.Bars = append(c.Bars, chartRow{c.Height, who.name, m.format(value), color, max(1, longestBar*value/most)})
	}
	c.Height += rowHeight / 2
}

var chartTemplate = template.Must(template.New("").Parse(`<svg xmlns="http://www.w3.org/2000/svg" width="680" height="{{.Height}}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="white"/>
{{range .Captions}}<text x="8" y="{{.Y}}" font-weight="bold">{{.Label}}</text>
{{end}}{{range .Bars}}<g transform="translate(160 {{.Y}})"><text x="-8" text-anchor="end">{{.Label}}</text><rect y="-13" width="{{printf "%.0f" .Width}}" height="16" fill="{{.Color}}"/><text x="{{printf "%.0f" .Width}}" dx="6">{{.Value}}</text></g>
{{end}}</svg>
`))

func (c *chart) save(path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(chartTemplate.Execute(file, c), file.Close())
}
