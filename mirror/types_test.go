package mirror_test

import (
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// publicPackages type-checks what another module can import, from the compiler's export data.
func publicPackages(t *testing.T) []*types.Package {
	t.Helper()
	list := exec.CommandContext(t.Context(), "go", "list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}",
		"mirrord/mirror", "mirrord/config", "mirrord/filter", "mirrord/spool", "mirrord/spool/batch", "mirrord/compaction")
	list.Stderr = os.Stderr
	out, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}

	exports := map[string]string{}
	for line := range strings.Lines(string(out)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		exports[path] = file
	}
	open := func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) }
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", open)

	var public []*types.Package
	for path := range exports {
		if !strings.HasPrefix(path, "mirrord/") || isInternal(path) {
			continue
		}

		pkg, err := compiled.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		public = append(public, pkg)
	}

	// Their constants are needed too, and a package that is only referred to is incomplete.
	for path := range exports {
		if strings.HasPrefix(path, "mirrord/") && isInternal(path) {
			if _, err := compiled.Import(path); err != nil {
				t.Fatal(err)
			}
		}
	}

	return public
}

func isInternal(path string) bool { return strings.Contains(path, "/internal/") }

func exportedObjects(pkg *types.Package) []types.Object {
	var objects []types.Object
	for _, name := range pkg.Scope().Names() {
		if token.IsExported(name) {
			objects = append(objects, pkg.Scope().Lookup(name))
		}
	}
	return objects
}

// reached is the named types of this module that an API leads to, each with one way there.
type reached map[*types.Named]string

func (r reached) walk(typ types.Type, way string) {
	switch typ := types.Unalias(typ).(type) {
	case *types.Named:
		r.walkNamed(typ, way)
	case *types.Map:
		r.walk(typ.Key(), way)
		r.walk(typ.Elem(), way)
	case interface{ Elem() types.Type }: // a pointer, slice, array or channel
		r.walk(typ.Elem(), way)
	case *types.Signature:
		r.walk(typ.Params(), way)
		r.walk(typ.Results(), way)
	case *types.Tuple:
		for v := range typ.Variables() {
			r.walk(v.Type(), way)
		}
	case *types.Struct:
		for field := range typ.Fields() {
			if field.Exported() {
				r.walk(field.Type(), way+"."+field.Name())
			}
		}
	}
}

func (r reached) walkNamed(typ *types.Named, way string) {
	for argument := range typ.TypeArgs().Types() {
		r.walk(argument, way)
	}

	pkg := typ.Obj().Pkg()
	if pkg == nil || !strings.HasPrefix(pkg.Path(), "mirrord/") || r[typ] != "" {
		return
	}
	r[typ] = way

	r.walk(typ.Underlying(), way)

	var receiver types.Type = types.NewPointer(typ)
	if types.IsInterface(typ) {
		receiver = typ
	}
	for method := range types.NewMethodSet(receiver).Methods() {
		if method.Obj().Exported() {
			r.walk(method.Type(), way+"."+method.Obj().Name())
		}
	}
}

func TestEveryTypeAndConstantOfThePublicAPICanBeNamed(t *testing.T) {
	api := reached{}
	nameable := map[types.Type]bool{}
	constants := map[string]bool{}
	spell := func(c *types.Const) string { return types.Unalias(c.Type()).String() + " " + c.Val().String() }

	for _, pkg := range publicPackages(t) {
		for _, object := range exportedObjects(pkg) {
			api.walk(object.Type(), pkg.Name()+"."+object.Name())

			switch object := object.(type) {
			case *types.TypeName:
				nameable[types.Unalias(object.Type())] = true
			case *types.Const:
				constants[spell(object)] = true
			}
		}
	}
	if len(api) == 0 {
		t.Fatal("found no type")
	}

	for typ, way := range api {
		if !nameable[typ] {
			t.Errorf("%s leads to %s, which needs an alias in a public package's types.go", way, typ)
		}

		for _, object := range exportedObjects(typ.Obj().Pkg()) {
			c, isConstant := object.(*types.Const)
			if isConstant && types.Identical(c.Type(), typ) && !constants[spell(c)] {
				t.Errorf("%s is not a constant of any public package", c)
			}
		}
	}
}
