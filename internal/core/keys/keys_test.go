package keys

import (
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/kalends/kalends/internal/core/frame"
)

func TestKeysAreSpeltPlainly(t *testing.T) {
	for want, got := range map[string]string{
		"7":                            Parts{"customer_id"}.Key(frame.Labels{"customer_id": "7"}),
		"(none)":                       Parts{"customer_id"}.Key(nil),
		"customer_id=7,endpoint=/v1/a": Parts{"endpoint", "customer_id"}.Key(frame.Labels{"customer_id": "7", "endpoint": "/v1/a"}),
		"default":                      Parts{}.Key(nil),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestValuesComeBackFromAKey(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"", "a", ",", "=", `\`, "(none)", "(empty)", "default", "é", " "}
	for _, parts := range []Parts{{"a"}, {"a", "b=,"}, {"x", `y\`, "z"}} {
		for range 5000 {
			values := frame.Labels{}
			for _, name := range parts {
				if random.IntN(5) > 0 {
					values[name] = pieces[random.IntN(len(pieces))] + pieces[random.IntN(len(pieces))]
				}
			}
			if key := parts.Key(values); key == "" || !maps.Equal(parts.Values(key), values) {
				t.Fatalf("%q gives the key %q, and that gives %q", values, key, parts.Values(key))
			}
		}
	}
}

func TestLongValuesKeepTheirKeysApart(t *testing.T) {
	for _, parts := range []Parts{{"a"}, {"a", "b"}} {
		long := strings.Repeat(`\,`, MaxLength)
		one, other := parts.Key(frame.Labels{"a": long + "1", "b": long}), parts.Key(frame.Labels{"a": long + "2", "b": long})
		if one == other || len(one) > MaxLength || !Shortened(parts.Values(one)["a"]) {
			t.Errorf("the keys have %d bytes, and end in %q and %q", len(one), one[len(one)-20:], other[len(other)-20:])
		}
	}
}

func FuzzKeys(f *testing.F) {
	f.Add("b=,", `\`, "(none)", `a=1,b\=\,=2`)
	f.Add("endpoint", "", "/v1/a", "(empty)")
	f.Fuzz(func(t *testing.T, name, first, second, anyKey string) {
		for _, parts := range []Parts{{"a"}, {"a", name}} {
			values := frame.Labels{"a": first}
			if values[parts[len(parts)-1]] = second; len(name+first+second) > MaxLength/8 {
				t.Skip("the values may be cut")
			}
			if key := parts.Key(values); !maps.Equal(parts.Values(key), values) {
				t.Fatalf("%q gives the key %q, and that gives %q", values, key, parts.Values(key))
			}
			parts.Values(anyKey) // --entity may be anything
		}
	})
}
