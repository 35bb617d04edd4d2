package compat

// The exported Go names, written out as one source file.

import (
	"errors"
	"fmt"
	"go/constant"
	"go/format"
	"go/types"
	"maps"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
)

const apiHeader = `// The exported Go names, as one package. A name that other modules can write begins with a
// capital. The others are types that they can only reach through a signature or a field.
package api
`

var (
	notPublic = regexp.MustCompile(`(^|/)(internal|e2e|examples|cmd)(/|$)`)
	// ownName matches a name of the module in what apiWriter.qualify has marked.
	ownName = regexp.MustCompile("\x00([^\x00]+)\x00\\.(\\w+)")
	notWord = regexp.MustCompile(`\W`)
	// generatedName matches what the compiler calls an unnamed result of some functions.
	generatedName = regexp.MustCompile(`#\w+ `)
)

// GoAPI declares the exported names of the module in dir, and the types that they lead to.
//
// apidiff compares a type from another package by its name alone, so it would miss a field
// that is gone from an internal type in a public signature, and would object when such a type
// only moves. With everything in one package, it compares them by their fields and methods.
func GoAPI(dir string) (string, error) {
	public, err := loadPublic(dir)
	if err != nil {
		return "", err
	}

	w := &apiWriter{
		own:          map[string]*types.Package{},
		imports:      map[string]bool{},
		declarations: map[string]string{},
	}
	for _, pkg := range public {
		w.module = pkg.Module.Path
		scope := pkg.Types.Scope()
		for _, name := range scope.Names() {
			if scope.Lookup(name).Exported() {
				w.declare(scope.Lookup(name))
			}
		}
	}
	return w.source()
}

func loadPublic(dir string) ([]*packages.Package, error) {
	all, err := packages.Load(&packages.Config{Dir: dir, Mode: packages.NeedName}, "./...")
	if err != nil {
		return nil, err
	}

	var paths []string
	for _, pkg := range all {
		if !notPublic.MatchString(pkg.PkgPath) {
			paths = append(paths, pkg.PkgPath)
		}
	}
	return loadTypes(dir, paths)
}

func loadTypes(dir string, paths []string) ([]*packages.Package, error) {
	if len(paths) == 0 {
		return nil, nil // packages.Load would take the directory's own package
	}

	mode := packages.NeedName | packages.NeedTypes | packages.NeedModule
	loaded, err := packages.Load(&packages.Config{Dir: dir, Mode: mode}, paths...)
	for _, pkg := range loaded {
		for _, fault := range pkg.Errors {
			err = errors.Join(err, fault)
		}
	}
	return loaded, err
}

// apiWriter collects declarations.
type apiWriter struct {
	module       string
	own          map[string]*types.Package // by path
	imports      map[string]bool           // the paths of other modules' packages
	declarations map[string]string         // by name in the one package
}

func (w *apiWriter) source() (string, error) {
	text := apiHeader
	for _, path := range slices.Sorted(maps.Keys(w.imports)) {
		text += fmt.Sprintf("import %q\n", path)
	}
	for _, name := range slices.Sorted(maps.Keys(w.declarations)) {
		text += w.declarations[name] + "\n"
	}

	formatted, err := format.Source([]byte(text))
	return string(formatted), err
}

// declare writes an object out, unless that is done, and gives its name in the one package.
func (w *apiWriter) declare(object types.Object) string {
	path := object.Pkg().Path()
	name := notWord.ReplaceAllString(path, "_") + "_" + object.Name()
	if object.Exported() && !notPublic.MatchString(path) {
		name = strings.ToUpper(name[:1]) + name[1:]
	}

	if _, declared := w.declarations[name]; !declared {
		w.declarations[name] = "" // a type may lead back to itself
		w.declarations[name] = w.declaration(name, object)
	}
	return name
}

func (w *apiWriter) declaration(name string, object types.Object) string {
	switch object := object.(type) {
	case *types.Const:
		return w.constant(name, object)
	case *types.Func:
		return "func " + name + w.signature(object)
	case *types.TypeName:
		if object.IsAlias() {
			return "type " + name + " = " + w.typeText(types.Unalias(object.Type()))
		}
		return w.definedType(object.Type().(*types.Named))
	default:
		return "var " + name + " " + w.typeText(object.Type())
	}
}

func (w *apiWriter) constant(name string, c *types.Const) string {
	value := c.Val().ExactString()
	if c.Val().Kind() == constant.Float {
		value = c.Val().String() // the exact form is a fraction, which would divide as integers
	}

	typeText := w.typeText(c.Type())
	if strings.HasPrefix(typeText, "untyped ") {
		typeText = ""
	}
	return fmt.Sprintf("const %s %s = %s", name, typeText, value)
}

func (w *apiWriter) definedType(named *types.Named) string {
	text := "type " + w.typeText(named) + " "
	if structure, isStruct := named.Underlying().(*types.Struct); isStruct {
		text += w.structure(structure)
	} else {
		text += w.typeText(named.Underlying())
	}

	for method := range named.Methods() {
		if method.Exported() {
			receiver := w.typeText(method.Signature().Recv().Type())
			text += fmt.Sprintf("\nfunc (%s) %s%s", receiver, method.Name(), w.signature(method))
		}
	}
	return text
}

// structure keeps what other modules can see of a struct.
func (w *apiWriter) structure(structure *types.Struct) string {
	var lines []string
	for field := range structure.Fields() {
		if field.Embedded() {
			lines = append(lines, w.typeText(field.Type()))
		}

		// An embedded type of ours has another name here, so its field is declared as well.
		embedsForeignType := field.Embedded() && !ownName.MatchString(types.TypeString(field.Type(), w.qualify))
		if field.Exported() && !embedsForeignType {
			lines = append(lines, field.Name()+" "+w.typeText(field.Type()))
		}
	}

	if !types.Comparable(structure) {
		lines = append(lines, "_ func() // not comparable")
	}
	return "struct {\n" + strings.Join(lines, "\n") + "\n}"
}

func (w *apiWriter) signature(function *types.Func) string {
	text := strings.TrimPrefix(w.typeText(function.Type()), "func")
	return generatedName.ReplaceAllString(text, "")
}

// typeText spells a type, and declares each type of the module that it mentions.
func (w *apiWriter) typeText(t types.Type) string {
	return ownName.ReplaceAllStringFunc(types.TypeString(t, w.qualify), func(marked string) string {
		parts := ownName.FindStringSubmatch(marked)
		return w.declare(w.own[parts[1]].Scope().Lookup(parts[2]))
	})
}

// qualify marks the module's own packages for typeText, and imports the others.
func (w *apiWriter) qualify(pkg *types.Package) string {
	if strings.HasPrefix(pkg.Path()+"/", w.module+"/") {
		w.own[pkg.Path()] = pkg
		return "\x00" + pkg.Path() + "\x00"
	}

	w.imports[pkg.Path()] = true
	return pkg.Name()
}
