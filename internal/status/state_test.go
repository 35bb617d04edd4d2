package status

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestEveryStateIsShownAndExplained(t *testing.T) {
	var quoted, rows, constants []string
	for _, state := range States() {
		name := string(state)
		quoted = append(quoted, `"`+name+`"`)
		rows = append(rows, "| `"+name+"` |")
		constants = append(constants, "= status."+strings.ToUpper(name[:1])+name[1:])
	}

	wanted := map[string][]string{
		"docs/monitoring.md":            rows,
		"mirror/types.go":               constants,
		"internal/httpapi/page/view.js": {fmt.Sprintf("states = [%s]", strings.Join(quoted, ", "))},
	}
	for file, texts := range wanted {
		content, err := os.ReadFile("../../" + file)
		if err != nil {
			t.Fatal(err)
		}
		for _, text := range texts {
			if !strings.Contains(string(content), text) {
				t.Errorf("%s lacks %s", file, text)
			}
		}
	}
}
