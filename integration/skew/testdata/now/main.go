// Command now prints its wall clock's time.
package main

import (
	"os"
	"time"
)

func main() { os.Stdout.WriteString(time.Now().Format(time.RFC3339Nano)) }
