//go:build unix

package e2e

import (
	"os"
	"os/exec"
	"syscall"
)

const nobody = 65534

// dropRoot makes a command run as an ordinary user, if this process is not one.
func dropRoot(cmd *exec.Cmd) {
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
}
