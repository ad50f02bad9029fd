package config

import (
	"os"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	// reference also matches $${, which stands for ${, and a malformed reference, for which its group is empty.
	reference = regexp.MustCompile(`\$\$\{|\$\{(?:([A-Za-z_]\w*)\})?`)
	// onlyReference is the form that a secret must have.
	onlyReference = regexp.MustCompile(`^\$\{[A-Za-z_]\w*\}$`)
	// otherSyntax is how shells and Kubernetes name a variable.
	otherSyntax = regexp.MustCompile(`^\$(\w+|\(\w+\))$`)
)

// text returns a scalar with its variables expanded. What they hold is never parsed as YAML, or expanded again.
func (l *loader) text(node *yaml.Node, at path) (_ string, ok bool) {
	written, secret := strings.TrimSpace(node.Value), secrets[at[len(at)-1]]
	switch {
	case node.Kind != yaml.ScalarNode:
		l.refuse(at, "must be a single value, not a list or a section")
	case secret && !onlyReference.MatchString(written):
		l.refuse(at, "is a secret, so it must come from the environment: write ${NAME}")
	case written == "" || isNull(node):
		l.refuse(at, "has no value; give one, or remove the key")
	case otherSyntax.MatchString(written):
		l.refuse(at, "write a variable as ${NAME}")
	case strings.ContainsAny(written, "“”‘’"):
		l.refuse(at, "has curly quotes; use straight ones")
	case secret:
		return l.expand(written, at)
	default:
		text, ok := l.expand(written, at)
		return strings.TrimSpace(text), ok
	}
	return "", false
}

func (l *loader) expand(written string, at path) (text string, ok bool) {
	ok = true
	text = reference.ReplaceAllStringFunc(written, func(found string) string {
		if found == "$${" {
			return "${"
		}
		l.places[at.String()].template = written
		name := strings.Trim(found, "${}")
		switch value, isSet := os.LookupEnv(name); {
		case name == "":
			l.refuse(at, "write a variable as ${NAME}, with no default, and a literal ${ as $${")
		case !isSet:
			l.refuse(at, "the environment variable %s is not set", name)
		case strings.TrimSpace(value) == "":
			l.refuse(at, "the environment variable %s is empty", name)
		default:
			return value
		}
		ok = false
		return ""
	})
	return text, ok
}

// origin begins a message about a value that the reader cannot see in the file.
func (l *loader) origin(at path) string {
	if _, p := l.source(at); p != nil && p.template != "" {
		return "the value of " + p.template + " "
	}
	return ""
}

// requirement finds the end of a message that says what a field must be. It quotes no text.
var requirement = regexp.MustCompile(`(?:is not (?:one host:port|an IANA name)|may have only|(?:; it |but )?must (?:be|have)|leads back)[^"]*$`)

// conceal rewords another package's message about a field that came from the
// environment. The message may quote the value, whole or in part, and the variable may be the wrong one.
func (l *loader) conceal(at path, problem string) string {
	origin := l.origin(at)
	if origin == "" {
		return problem
	}
	if needed := requirement.FindString(problem); needed != "" {
		return origin + strings.TrimPrefix(strings.TrimPrefix(needed, "; it "), "but ")
	}
	if !strings.Contains(problem, `"`) {
		return problem
	}
	return origin + "is not valid here; write it in the file to see why"
}
