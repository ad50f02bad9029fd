package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/lastcall/lastcall/internal/yamltext"
)

const (
	maxBytes = 16 << 20
	maxNodes = 2_000_000
	maxDepth = 200
)

// Read returns the workloads in a YAML or JSON stream, which findings will call
// file. It skips other kinds and Helm's hooks, and refuses more than 16 MiB.
func Read(file string, r io.Reader) ([]Workload, error) {
	in := reader{file: printable(file), nodesLeft: maxNodes}
	text, err := io.ReadAll(io.LimitReader(r, maxBytes+1))
	if err != nil {
		return nil, errors.New(printable(err.Error()))
	}
	if len(text) > maxBytes {
		return nil, fmt.Errorf("%s: larger than the limit of %d MiB", in.file, maxBytes>>20)
	}
	if text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text); err == nil {
		// Joined files have a byte order mark at each joint.
		err = in.documents(bytes.ReplaceAll(text, []byte("\ufeff"), nil))
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %s", in.file, yamltext.Explain(err, text))
	}
	return in.workloads, nil
}

type reader struct {
	file      string
	nodesLeft int
	workloads []Workload
}

func (r *reader) documents(text []byte) error {
	// The parser builds a whole document before vet can count it, so estimate first.
	separators := 0
	for _, separator := range []string{"\n", ",", ":", "- ", "? ", "["} {
		separators += bytes.Count(text, []byte(separator))
	}
	if separators > maxNodes {
		return fmt.Errorf("too complex; the limit is about %d values", maxNodes)
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for _, root := range document.Content {
			if err := r.vet(root, 0); err != nil {
				return err
			}
			if err := r.object(root, ""); err != nil {
				return err
			}
		}
	}
}

// vet bounds the work of decoding node, and refuses keys that only look right.
// The library's own guard against aliases does not reach through [located].
func (r *reader) vet(node *yaml.Node, depth int) error {
	r.nodesLeft -= 1 + len(node.Value)/64 // an alias can repeat a long text
	if node.Kind == yaml.MappingNode {
		// The library compares every pair of keys, and describes each equal pair.
		size, seen := len(node.Content), map[string]bool{}
		r.nodesLeft -= size / 50 * (size / 50)
		for i := 0; i < size && r.nodesLeft >= 0; i += 2 {
			key := node.Content[i]
			if strings.ContainsAny(key.Value, "\u00a0\u200b\u3000") {
				return fmt.Errorf("line %d: a key has a no-break or other special space; use plain spaces", key.Line)
			}
			if seen[key.Value] {
				r.nodesLeft -= size
			}
			seen[key.Value] = true
		}
	}
	if r.nodesLeft < 0 || depth > maxDepth {
		return fmt.Errorf("line %d: too complex; the limits are about %d values and %d levels, with aliases expanded", node.Line, maxNodes, maxDepth)
	}
	if node.Alias != nil {
		return r.vet(node.Alias, depth+1)
	}
	for _, child := range node.Content {
		if err := r.vet(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// object collects the workloads in node. The items of a DeploymentList and its
// like may leave their kind implied.
func (r *reader) object(node *yaml.Node, implied string) error {
	if node = cmp.Or(node.Alias, node); node.Kind != yaml.MappingNode {
		return nil
	}
	var head struct {
		Kind  string
		Items yaml.Node
	}
	if err := node.Decode(&head); err != nil {
		return err
	}
	kind := cmp.Or(strings.TrimSpace(head.Kind), implied)
	for _, known := range []string{"Deployment", "StatefulSet", "DaemonSet", "Pod"} {
		if kind == known {
			return r.workload(node, kind)
		}
		if strings.EqualFold(kind, known) {
			return fmt.Errorf("line %d: the kind must be spelt %s", node.Line, known)
		}
	}
	if itemKind, isList := strings.CutSuffix(kind, "List"); isList {
		for _, item := range cmp.Or(head.Items.Alias, &head.Items).Content {
			if err := r.object(item, itemKind); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *reader) workload(node *yaml.Node, kind string) error {
	var object struct {
		Metadata metadata
		Spec     controllerSpec
	}
	if err := node.Decode(&object); err != nil || object.Metadata.Annotations.HelmHook != "" {
		return err
	}
	w := Workload{file: r.file, kind: kind, name: object.Metadata.Name, line: node.Line, spec: object.Spec, pod: object.Spec.Template}
	if kind == "Pod" {
		if err := node.Decode(&w.pod); err != nil {
			return err
		}
	}
	if len(w.pod.Spec.Containers) == 0 {
		return fmt.Errorf("line %d: the %s has no containers; check its indentation, and render patches first", node.Line, kind)
	}
	r.workloads = append(r.workloads, w)
	return nil
}
