package parquetfile

import (
	"encoding/binary"
	"math"
	"math/big"
	"strconv"
	"time"

	"github.com/google/uuid"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
	"github.com/x448/float16"

	"github.com/kalends/kalends/internal/chrono"
	"github.com/kalends/kalends/internal/frame"
	"github.com/kalends/kalends/internal/ingest/stamp"
)

// column is a flat column of a file, and how its values become cells.
type column struct {
	frame.Field
	index int
	add   func(*frame.Column, parquet.Value) // for every type but text
	text  func(parquet.Value) []byte
	gaps  []byte
	// stamps says that the column holds times of a kind, which are read as integers.
	stamps bool
	kind   stamp.Kind
}

// describe reports false for a list, a map or a struct.
func describe(leaf *parquet.Column) (column, bool) {
	if !leaf.Leaf() || leaf.Repeated() {
		return column{}, false
	}
	c := column{Field: frame.Field{Name: leaf.Name()}, index: leaf.Index()}
	if logical := leaf.Type().LogicalType(); logical == nil || !c.describeLogical(logical.Value) {
		c.describePhysical(leaf.Type().Kind())
	}
	return c, true
}

func (c *column) describeLogical(logical format.LogicalTypeValue) bool {
	switch t := logical.(type) {
	case *format.TimestampType:
		kind, unit := stamp.Wall, t.Unit.Value.Duration()
		if t.IsAdjustedToUTC {
			kind = stamp.Instant
		}
		c.holdStamps(kind, func(v parquet.Value) chrono.Time { return stamp.Count(v.Int64(), unit) })
	case *format.DateType:
		c.holdStamps(stamp.Date, func(v parquet.Value) chrono.Time { return stamp.Count(integerOf(v), chrono.Day) })
	case *format.TimeType:
		c.holdTexts(func(v parquet.Value) string {
			return stamp.Count(integerOf(v), t.Unit.Value.Duration()).UTC().Format("15:04:05.999999")
		})
	case *format.UUIDType:
		c.holdTexts(func(v parquet.Value) string { return uuid.UUID(v.ByteArray()).String() })
	case *format.Float16Type:
		c.holdNumbers(func(v parquet.Value) float64 {
			return float64(float16.Frombits(binary.LittleEndian.Uint16(v.ByteArray())).Float32())
		})
	case *format.DecimalType:
		if t.Scale == 0 && t.Precision <= 18 {
			c.holdIntegers(func(v parquet.Value) int64 { return unscaled(v).Int64() })
		} else {
			c.holdNumbers(func(v parquet.Value) float64 { return decimal(v, t.Scale) })
		}
	case *format.IntType:
		if t.IsSigned {
			return false
		}
		c.Type, c.add = frame.Integer, addUnsigned
	default:
		return false
	}
	return true
}

func (c *column) describePhysical(kind parquet.Kind) {
	switch kind {
	case parquet.Boolean:
		c.Type, c.add = frame.Bool, func(out *frame.Column, v parquet.Value) { out.AppendBool(v.Boolean()) }
	case parquet.Int32, parquet.Int64:
		c.holdIntegers(integerOf)
	case parquet.Int96: // Spark's timestamps: nanoseconds into a Julian day
		c.holdStamps(stamp.Instant, func(v parquet.Value) chrono.Time {
			const unixEpoch = 2440588
			words := v.Int96()
			return stamp.Count(int64(words[2])-unixEpoch, chrono.Day) + stamp.Count(int64(words[1])<<32|int64(words[0]), time.Nanosecond)
		})
	case parquet.Float: // by way of its shortest decimal, so that 0.1 stays 0.1
		c.holdNumbers(func(v parquet.Value) float64 {
			var buffer [24]byte
			value, _ := strconv.ParseFloat(string(strconv.AppendFloat(buffer[:0], float64(v.Float()), 'e', -1, 32)), 64)
			return value
		})
	case parquet.Double:
		c.holdNumbers(parquet.Value.Double)
	default:
		c.Type, c.text = frame.Text, parquet.Value.ByteArray
	}
}

func (c *column) holdStamps(kind stamp.Kind, of func(parquet.Value) chrono.Time) {
	c.stamps, c.kind = true, kind
	c.holdIntegers(func(v parquet.Value) int64 { return int64(of(v)) })
}

func (c *column) holdIntegers(of func(parquet.Value) int64) {
	c.Type, c.add = frame.Integer, func(out *frame.Column, v parquet.Value) { out.AppendInteger(of(v)) }
}

func (c *column) holdNumbers(of func(parquet.Value) float64) {
	c.Type, c.add = frame.Number, func(out *frame.Column, v parquet.Value) { out.AppendNumber(of(v)) }
}

func (c *column) holdTexts(of func(parquet.Value) string) {
	c.Type, c.text = frame.Text, func(v parquet.Value) []byte { return []byte(of(v)) }
}

func addUnsigned(out *frame.Column, v parquet.Value) {
	switch {
	case v.Kind() == parquet.Int32:
		out.AppendInteger(int64(v.Uint32()))
	case v.Int64() >= 0:
		out.AppendInteger(v.Int64())
	default:
		panic("column " + strconv.Quote(out.Name) + ": " + strconv.FormatUint(v.Uint64(), 10) + " is too large for an integer") // guard reports it
	}
}

func integerOf(v parquet.Value) int64 {
	if v.Kind() == parquet.Int32 {
		return int64(v.Int32())
	}
	return v.Int64()
}

// unscaled returns a decimal's digits. Bytes hold them big-endian, in two's complement.
func unscaled(v parquet.Value) *big.Int {
	if v.Kind() == parquet.Int32 || v.Kind() == parquet.Int64 {
		return big.NewInt(integerOf(v))
	}
	raw := v.ByteArray()
	digits := new(big.Int).SetBytes(raw)
	if len(raw) > 0 && raw[0] >= 0x80 {
		digits.Sub(digits, new(big.Int).Lsh(big.NewInt(1), uint(8*len(raw))))
	}
	return digits
}

func decimal(v parquet.Value, scale int32) float64 {
	if kind := v.Kind(); (kind == parquet.Int32 || kind == parquet.Int64) && scale >= 0 && scale <= 22 {
		if digits := integerOf(v); digits > -1<<53 && digits < 1<<53 {
			return float64(digits) / math.Pow10(int(scale))
		}
	}
	value, _ := strconv.ParseFloat(unscaled(v).String()+"e"+strconv.Itoa(-int(scale)), 64)
	return value
}
