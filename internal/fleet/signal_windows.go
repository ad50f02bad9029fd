package fleet

import (
	"errors"
	"syscall"
)

// ownProcessGroup keeps a console's Ctrl-C from the workers, so that the parent alone signals them.
func ownProcessGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}

func (p *Process) signal(s Signal) error {
	switch s {
	case Term:
		_, err := p.lifeline.Write([]byte("\n"))
		return err
	case Kill:
		return p.cmd.Process.Kill()
	}
	return errors.ErrUnsupported
}
