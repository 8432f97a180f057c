package e2e

import "os/exec"

func dropRoot(*exec.Cmd) {}
