package convoy

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kalends/kalends/internal/core/fault"
)

// slow is a convoy whose turns take a second each, and the items of those so far.
func slow(c *Convoy[int]) *[][]int {
	var turns [][]int
	c.Work = func(_ context.Context, items []int) {
		turns = append(turns, items)
		time.Sleep(time.Second)
	}
	return &turns
}

func join(t *testing.T, c *Convoy[int], item, size int) {
	go func() { assert.NoError(t, c.Join(t.Context(), item, size)) }()
	synctest.Wait()
}

func TestThoseThatComeDuringATurnShareTheNextAsFarAsItHasRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &Convoy[int]{TurnBytes: 2}
		turns := slow(c)
		for item := range 4 {
			join(t, c, item, 1)
		}
		time.Sleep(time.Minute)
		synctest.Wait()
		require.Equal(t, [][]int{{0}, {1, 2}, {3}}, *turns)
	})
}

func TestATurnWaitsForTheCallersOfTheLastButNotForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &Convoy[int]{TurnBytes: 100, Patience: 3 * time.Second, All: true}
		turns := slow(c)
		join(t, c, 0, 1)
		join(t, c, 1, 1)
		time.Sleep(2 * time.Second)
		join(t, c, 2, 1) // the first caller is back
		join(t, c, 3, 1)
		time.Sleep(time.Minute)
		synctest.Wait()
		require.Equal(t, [][]int{{0}, {1, 2}, {3}}, *turns)
	})
}

func TestAFullConvoyRefusesUntilItDrains(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &Convoy[int]{TurnBytes: 1}
		slow(c)
		join(t, c, 0, 1)
		join(t, c, 1, maxWaiting+1)
		require.ErrorIs(t, c.Join(t.Context(), 2, 1), fault.Overloaded)
		time.Sleep(time.Minute)
		require.NoError(t, c.Join(t.Context(), 3, 1))
	})
}
