package archive

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kalends/kalends/internal/core/fault"
)

func TestAFullQueueRefusesUntilItDrains(t *testing.T) {
	var q queue
	_, err := q.push(&request{size: maxQueued + 1})
	require.NoError(t, err)
	_, err = q.push(&request{size: 1})
	require.ErrorIs(t, err, fault.Overloaded)
	require.Len(t, q.pop(1), 1)
	_, err = q.push(&request{size: 1})
	require.NoError(t, err)
}
