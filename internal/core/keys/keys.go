// Package keys spells an entity's key from the values of some named parts, and reads them back.
package keys

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/kalends/kalends/internal/core/frame"
)

const (
	// Default is the key that has no part.
	Default = "default"
	// MaxLength is the length of the longest key, in bytes. A key must fit an index entry.
	MaxLength = 2048
	// CutMark stands between what is left of a value that was too long, and a hash of all of it.
	CutMark = "…#"

	none, empty = "(none)", "(empty)"
)

// Parts names the parts of some keys.
type Parts []string

var (
	valueEscaper = strings.NewReplacer(`\`, `\\`, `,`, `\,`)
	nameEscaper  = strings.NewReplacer(`\`, `\\`, `,`, `\,`, `=`, `\=`)
)

// Key spells the values of the parts, any of which may be absent. Different values never give one key.
// The key of one part is its value. Several are spelt as in line protocol: customer=7,endpoint=/a.
func (p Parts) Key(values frame.Labels) string {
	if len(p) == 1 {
		switch value, present := values[p[0]]; {
		case !present:
			return none
		case value == "":
			return empty
		case value == none || value == empty || value[0] == '\\':
			return `\` + shorten(value, MaxLength-1)
		default:
			return shorten(value, MaxLength-1)
		}
	}
	var pairs []string
	for _, name := range slices.Sorted(slices.Values(p)) {
		if value, present := values[name]; present {
			pair := nameEscaper.Replace(name) + "="
			// Escaping may double a value's length.
			pairs = append(pairs, pair+valueEscaper.Replace(shorten(value, (MaxLength/len(p)-len(pair)-1)/2)))
		}
	}
	if pairs == nil {
		return Default
	}
	return strings.Join(pairs, ",")
}

func shorten(value string, limit int) string {
	if len(value) <= limit {
		return value
	}
	sum := sha256.Sum256([]byte(value))
	suffix := CutMark + hex.EncodeToString(sum[:8])
	return strings.ToValidUTF8(value[:max(limit-len(suffix), 0)], "") + suffix
}

// Shortened reports whether a value that Values returned may be only the beginning of the real one.
func Shortened(value string) bool { return strings.Contains(value, CutMark) }

// Values returns the values that a key was spelt from.
func (p Parts) Values(key string) frame.Labels {
	values := frame.Labels{}
	if len(p) == 1 {
		if key == empty {
			values[p[0]] = ""
		} else if key != none {
			values[p[0]] = strings.TrimPrefix(key, `\`)
		}
		return values
	}
	var (
		name  string
		named bool
		text  []byte
	)
	for i := 0; i <= len(key); i++ {
		switch {
		case i == len(key) || key[i] == ',':
			if named {
				values[name] = string(text)
			}
			named, text = false, text[:0]
		case key[i] == '=' && !named:
			name, named, text = string(text), true, text[:0]
		case key[i] == '\\' && i+1 < len(key):
			i++
			fallthrough
		default:
			text = append(text, key[i])
		}
	}
	return values
}
