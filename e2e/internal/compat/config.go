package compat

// What a configuration's keys mean.

import (
	"fmt"
	"reflect"
	"time"

	"mirrord/config"
	"mirrord/filter"
)

// Config describes a loaded configuration: the value of each exported field, and what became
// of each key of its properties files. A key that is gone fails to load. One that has lost its
// effect, or has another default, changes a value.
func Config(name string, cfg *config.Config) Facts {
	var facts Facts
	for _, key := range cfg.Keys {
		// A later build may give an effect to a key that the release ignored.
		if key.Ignored == "" {
			facts.Add(name, "uses "+key.Name)
		}
	}

	values := *cfg
	values.Keys = nil
	facts.addValue(name+" ", reflect.ValueOf(values))
	return facts
}

func (f *Facts) addValue(path string, v reflect.Value) {
	if v.Kind() == reflect.Pointer && v.IsNil() {
		f.Add(path, "unset")
		return
	}

	switch v.Type() {
	case reflect.TypeFor[*filter.Pattern](), reflect.TypeFor[time.Time]():
		f.Add(path, fmt.Sprint(v.Interface()))
		return
	}

	switch v.Kind() {
	case reflect.Pointer:
		f.addValue(path, v.Elem())
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				f.addValue(path+"."+field.Name, value)
			}
		}
	case reflect.Slice:
		for i := range v.Len() {
			f.addValue(fmt.Sprintf("%s[%d]", path, i), v.Index(i))
		}
	case reflect.Map:
		for key, value := range v.Seq2() {
			f.addValue(fmt.Sprintf("%s[%v]", path, key), value)
		}
	case reflect.String:
		f.Add(path, fmt.Sprintf("%q", v.String())) // a Secret would print itself as hidden
	default:
		f.Add(path, fmt.Sprint(v.Interface()))
	}
}
