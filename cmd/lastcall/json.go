package main

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/lastcall/lastcall/internal/safetext"
)

func toJSON(value any) ([]byte, error) {
	encoded, err := json.Marshal(value)
	return safetext.JSON(encoded), err
}

func printJSON(out io.Writer, value any) error {
	encoded, err := toJSON(value)
	if err == nil {
		_, err = fmt.Fprintf(out, "%s\n", encoded)
	}
	return err
}
