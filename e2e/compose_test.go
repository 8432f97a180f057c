package e2e

import (
	"encoding/json"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kalends/kalends/internal/testkit"
)

func TestComposeFileIsValidAndPublishesOnLoopbackAlone(t *testing.T) {
	t.Parallel()
	file, err := filepath.Abs("../docker-compose.yml")
	require.NoError(t, err)
	result := newShell(t).exec("", testkit.Program(t, "docker-compose"), "--file", file, "config", "--format", "json")
	require.Zero(t, result.status, result.stderr)
	var project struct {
		Services map[string]struct {
			Command []string
			Ports   []struct {
				HostIP string `json:"host_ip"`
			}
		}
	}
	require.NoError(t, json.Unmarshal([]byte(result.stdout), &project))
	require.NotEmpty(t, project.Services["server"].Ports)
	require.Empty(t, project.Services["worker"].Ports, "a published port would stop workers from scaling")
	for name, service := range project.Services {
		for _, port := range service.Ports {
			require.Equal(t, "127.0.0.1", port.HostIP, name)
		}
	}
	for _, name := range []string{"server", "worker"} {
		newShell(t).run(append(project.Services[name].Command, "--help")...)
	}
}
