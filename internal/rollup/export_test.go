package rollup

// SetSpanValues lets a few rows make many spans.
func (s *Service) SetSpanValues(values float64) { s.spanValues = values }
