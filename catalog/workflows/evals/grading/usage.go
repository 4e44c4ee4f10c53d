package grading

import "github.com/tidwall/gjson"

// Usage is what answering consumed.
type Usage struct {
	PromptTokens     int64   `json:"prompt_tokens,omitempty"`
	CompletionTokens int64   `json:"completion_tokens,omitempty"`
	TotalTokens      int64   `json:"total_tokens,omitempty"`
	Requests         int64   `json:"requests,omitempty"`
	ToolCalls        int64   `json:"tool_calls,omitempty"`
	DurationMS       int64   `json:"duration_ms,omitempty"`
	Credits          float64 `json:"credits_consumed,omitempty"`
}

// ReadUsage reads a usage report in any of the spellings that agents and AI Inference use.
func ReadUsage(report gjson.Result) Usage {
	first := func(names ...string) float64 {
		for _, name := range names {
			// The upper bound keeps NaN and infinities, which JSON can't hold, out of every sum.
			if value := report.Get(name).Float(); value > 0 && value < 1e15 {
				return value
			}
		}
		return 0
	}
	usage := Usage{
		PromptTokens:     int64(first("prompt_tokens", "input_tokens")),
		CompletionTokens: int64(first("completion_tokens", "output_tokens")),
		TotalTokens:      int64(first("total_tokens")),
		Requests:         int64(first("requests")),
		ToolCalls:        int64(first("tool_calls")),
		DurationMS:       int64(first("duration_ms")),
		Credits:          RoundCredits(first("credits_consumed", "credits", "cost_credits")),
	}
	if usage.TotalTokens == 0 {
		usage.TotalTokens = usage.PromptTokens + usage.CompletionTokens
	}
	return usage
}

// Plus returns the sum of two usages.
func (u Usage) Plus(other Usage) Usage {
	return Usage{
		PromptTokens:     u.PromptTokens + other.PromptTokens,
		CompletionTokens: u.CompletionTokens + other.CompletionTokens,
		TotalTokens:      u.TotalTokens + other.TotalTokens,
		Requests:         u.Requests + other.Requests,
		ToolCalls:        u.ToolCalls + other.ToolCalls,
		DurationMS:       u.DurationMS + other.DurationMS,
		Credits:          RoundCredits(u.Credits + other.Credits),
	}
}

// RoundCredits rounds to the six places in which credits are counted.
func RoundCredits(credits float64) float64 { return round(credits, 6) }
