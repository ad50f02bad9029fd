//go:build tools

package program

// The tests build this program, perhaps with no network. Naming it here keeps
// its dependencies in go.mod, and so among those that are downloaded beforehand.
import _ "github.com/lastcall/lastcall/cmd/lastcall"
