package drill

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// Notice is a line of a worker's own file in the run log.
type Notice struct {
	// Group and Topics announce a consumer, by the worker's own names.
	Group  string   `json:",omitempty"`
	Topics []string `json:",omitempty"`
	// Assigned is a throw-away topic of which the worker has gained a partition.
	Assigned string `json:",omitempty"`
	// Grace and Budget are those of an app that starts.
	Grace, Budget time.Duration `json:",omitempty"`
	// Report is the lifecycle.Report of one that has stopped. Its error's text is left out: it may quote anything.
	Report  json.RawMessage `json:",omitempty"`
	Unclean bool            `json:",omitempty"`
}

func (p Plan) noticesPath() string { return filepath.Join(p.Dir, p.Worker) }

// Tell sends the drill a notice. Outside a drill it does nothing.
func Tell(n Notice) {
	if current != nil {
		line, err := json.Marshal(n)
		exitOn(err)
		exitOn(AppendLine(current.notices, string(line)))
	}
}

// TellStop sends the drill a stop's report. Outside a drill it does nothing.
func TellStop(report any, stopErr error) {
	if current != nil {
		text, err := json.Marshal(report)
		exitOn(err)
		Tell(Notice{Report: text, Unclean: stopErr != nil})
	}
}

// Notices returns what the plan's worker has told so far.
// The error matches [os.ErrNotExist] until the worker has joined the drill.
func (p Plan) Notices() ([]Notice, error) {
	text, err := os.ReadFile(p.noticesPath())
	var all []Notice
	for line := range strings.Lines(string(text)) {
		if line, whole := strings.CutSuffix(line, LineEnd); whole {
			var n Notice
			if err := json.Unmarshal([]byte(line), &n); err != nil {
				return nil, fmt.Errorf("a notice of %s: %w", p.Worker, err)
			}
			all = append(all, n)
		}
	}
	return all, err
}
