//go:build unix

package fleet

import "syscall"

// ownProcessGroup keeps a terminal's Ctrl-C from the workers, so that the parent
// alone signals them. It also has the kernel hang up on a frozen worker whose
// parent dies.
func ownProcessGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func (p *Process) signal(s Signal) error {
	if _, exited := p.Exited(); s == Kill && !exited {
		return syscall.Kill(-p.PID, syscall.SIGKILL) // with whatever a wrapper has started, as in a container
	}
	signals := [...]syscall.Signal{Term: syscall.SIGTERM, Kill: syscall.SIGKILL, Stop: syscall.SIGSTOP, Cont: syscall.SIGCONT}
	return p.cmd.Process.Signal(signals[s])
}
