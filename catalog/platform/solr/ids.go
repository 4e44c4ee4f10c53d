package solr

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// IDParts are the values of an id template's placeholders, by name.
type IDParts map[string]string

// placeholder is {name}, or {name:width} for one that is padded with zeros.
var placeholder = regexp.MustCompile(`\{(\w+)(?::(\d\d?))?\}`)

// ExecutionID is the parts of the ids of an execution's records. Number n is the place in one of its lists.
func ExecutionID(account, execution string, n int) IDParts {
	return IDParts{"account": account, "execution": execution, "bare_execution": strings.TrimPrefix(execution, "exec_"), "n": strconv.Itoa(n)}
}

// IDOf fills in the section's id template.
func (s Section) IDOf(parts IDParts) string {
	return placeholder.ReplaceAllStringFunc(s.ID, func(written string) string {
		match := placeholder.FindStringSubmatch(written)
		value := parts[match[1]]
		if match[1] == "type" {
			value = s.Type
		}
		width, _ := strconv.Atoi(match[2]) // with none it is 0
		return strings.Repeat("0", max(0, width-len(value))) + value
	})
}

// CheckID refuses a template in place of the section's own that could give two records one id.
func (s Section) CheckID(template string) error {
	if s.ID == "" {
		return fmt.Errorf("its records are found by uid, so it takes no id such as %q", template)
	}
	own, given := placeholdersOf(s.ID), placeholdersOf(template)
	for name := range own {
		if name != "type" && !given[name] {
			return fmt.Errorf("the id %q lacks {%s}", template, name)
		}
	}
	for name := range given {
		if !own[name] && name != "type" && (name != "account" || !own["execution"]) {
			return fmt.Errorf("the id %q has {%s}, which these records don't have", template, name)
		}
	}
	if strings.ContainsAny(placeholder.ReplaceAllString(template, ""), "{}") {
		return fmt.Errorf("the id %q has a brace that is no placeholder's", template)
	}
	return nil
}

func placeholdersOf(template string) map[string]bool {
	names := map[string]bool{}
	for _, match := range placeholder.FindAllStringSubmatch(template, -1) {
		names[strings.Replace(match[1], "bare_execution", "execution", 1)] = true
	}
	return names
}

// checkIDsDiffer refuses two sections of one collection whose records would overwrite each other.
func (m Mapping) checkIDsDiffer() error {
	parts := ExecutionID("account", "exec_a", 1)
	parts["run"], parts["case"] = "run", "case"
	owners := map[[2]string]string{}
	for name, section := range m {
		key := [2]string{section.Collection, section.IDOf(parts)}
		if other, taken := owners[key]; taken && section.ID != "" {
			return fmt.Errorf("sections %q and %q have the same ids", min(name, other), max(name, other))
		}
		owners[key] = name
	}
	return nil
}
