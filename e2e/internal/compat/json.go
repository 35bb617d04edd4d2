package compat

// The fields of JSON documents.

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"
)

// JSONFields describes every field that a document of type T can have. The type is asked,
// rather than an answer, since many fields appear only when something is wrong.
func JSONFields[T any](name string) Facts {
	var facts Facts
	facts.addType(name+" $", reflect.TypeFor[T](), "")
	return facts
}

func (f *Facts) addType(path string, t reflect.Type, note string) {
	kind := t.Kind()
	switch {
	case kind == reflect.Pointer:
		f.addType(path, t.Elem(), cmp.Or(note, " or null"))
	case t == reflect.TypeFor[time.Time]():
		f.Add(path, "time"+note)
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		f.Add(path, "base64"+note)
	case kind == reflect.Slice || kind == reflect.Array:
		f.Add(path, "list"+note)
		f.addType(path+"[]", t.Elem(), "")
	case kind == reflect.Map:
		f.Add(path, "object"+note)
		f.addType(path+".*", t.Elem(), "")
	case kind == reflect.Struct:
		f.Add(path, "object"+note)
		f.addFields(path, t)
	case reflect.Zero(t).CanInt() || reflect.Zero(t).CanUint():
		f.Add(path, "integer"+note)
	case reflect.Zero(t).CanFloat():
		f.Add(path, "number"+note)
	default:
		f.Add(path, kind.String()+note)
	}
}

func (f *Facts) addFields(path string, t reflect.Type) {
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		note := ""
		if strings.Contains(options, "omit") {
			note = " or absent"
		}

		if field.Anonymous && name == "" {
			f.addFields(path, field.Type)
		} else if field.IsExported() && name != "-" {
			f.addType(path+"."+cmp.Or(name, field.Name), field.Type, note)
		}
	}
}

// CheckAnswer ties a real answer to the type whose fields are pinned. The answer's first
// document must decode as a T, and have every field that this T encodes to.
func CheckAnswer[T any](answer string) error {
	var document json.RawMessage
	err := json.NewDecoder(strings.NewReader(answer)).Decode(&document)
	if err != nil {
		return fmt.Errorf("%w in %.200q", err, answer)
	}

	var value T
	err = json.Unmarshal(document, &value)
	if err != nil {
		return err
	}
	if string(document) == "null" || string(document) == "[]" {
		return fmt.Errorf("the answer %s shows no field", document)
	}

	expected, err := json.Marshal(value)
	if err != nil {
		return err
	}
	missing := fieldPaths("$", expected).Without(fieldPaths("$", document))
	if len(missing) > 0 {
		return fmt.Errorf("the answer lacks these fields:\n%s", missing)
	}
	return nil
}

// fieldPaths lists the fields in a valid document.
func fieldPaths(path string, document json.RawMessage) Facts {
	members := map[string]json.RawMessage{}
	var items []json.RawMessage
	if bytes.HasPrefix(document, []byte("{")) {
		_ = json.Unmarshal(document, &members) // it is valid
	} else if bytes.HasPrefix(document, []byte("[")) {
		_ = json.Unmarshal(document, &items)
	}

	paths := Facts{path}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		paths = append(paths, fieldPaths(path+"."+name, members[name])...)
	}
	for _, item := range items {
		paths = append(paths, fieldPaths(path+"[]", item)...)
	}
	return paths
}
