package shape

import (
	"encoding/json"
	"fmt"
	"math"
	"net/url"
	"strings"
)

// Schema returns the JSON Schema of what a shape decodes. No field is required, since Go leaves a missing one at its zero value.
// For the same reason Go takes null anywhere, which the schema leaves unsaid.
func Schema(shape string) json.RawMessage {
	root := parse(shape)
	if root == nil {
		root = anything
	}
	return json.RawMessage(schemaOf(root, "#", map[*node]string{}))
}

var pointerEscaper = strings.NewReplacer("~", "~0", "/", "~1")

// schemaOf writes the text itself, to keep a struct's fields in their order. seen has the path of each enclosing node.
func schemaOf(n *node, path string, seen map[*node]string) string {
	if earlier, recursive := seen[n]; recursive {
		return `{"$ref":` + quoted(earlier) + `}`
	}
	seen[n] = path
	defer delete(seen, n)
	switch n.kind {
	case kindNull:
		return `{"type":"null"}`
	case kindBool:
		return `{"type":"boolean"}`
	case kindString:
		return `{"type":"string"}`
	case kindNumber, kindFloat:
		return `{"type":"number"}`
	case kindInt:
		return fmt.Sprintf(`{"type":"integer","minimum":%d,"maximum":%d}`, int64(math.MinInt64)>>(64-n.size), int64(math.MaxInt64)>>(64-n.size))
	case kindUint:
		return fmt.Sprintf(`{"type":"integer","minimum":0,"maximum":%d}`, uint64(math.MaxUint64)>>(64-n.size))
	case kindBytes:
		return `{"type":"string","contentEncoding":"base64"}`
	case kindSlice:
		return `{"type":"array","items":` + schemaOf(n.elem, path+"/items", seen) + `}`
	case kindArray:
		return fmt.Sprintf(`{"type":"array","maxItems":%d,"items":%s}`, n.size, schemaOf(n.elem, path+"/items", seen))
	case kindMap:
		return `{"type":"object","additionalProperties":` + schemaOf(n.elem, path+"/additionalProperties", seen) + `}`
	case kindStruct:
		fields := make([]string, len(n.names))
		for i, name := range n.names {
			fields[i] = quoted(name) + ":" + schemaOf(n.fields[name], path+"/properties/"+url.PathEscape(pointerEscaper.Replace(name)), seen)
		}
		return `{"type":"object","properties":{` + strings.Join(fields, ",") + `}}`
	}
	return `{}`
}

func quoted(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}
