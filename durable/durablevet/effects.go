package durablevet

import (
	"go/ast"
	"go/token"
	"go/types"
	"regexp"
	"slices"
	"strings"
)

// effectKind is a thing that workflow code must not do.
type effectKind int

const (
	readsClock effectKind = iota
	waitsOnClock
	drawsRandom
	doesIO
	mayDoIO
	prints
	usesClient
	needsStep
	startsGoroutine
	usesChannel
	selects
)

var advice = [...]struct{ does, instead string }{
	readsClock:      {"reads the clock", "use ctx.Now"},
	waitsOnClock:    {"sets a timer", "use durable.Sleep, durable.After or a step's durable.Timeout"},
	drawsRandom:     {"draws a random value", "use ctx.Random, or draw it in durable.Step"},
	doesIO:          {"does I/O", "move it into durable.Step"},
	mayDoIO:         {"makes a call that takes a context.Context, as I/O does", "move it into durable.Step"},
	prints:          {"prints or logs on every replay", "use ctx.Logger"},
	usesClient:      {"uses a durable.Client", "use Workflow.Child, or durable.StepClient in a step"},
	needsStep:       {"makes a call that works only in a step", "move it into durable.Step, or use State.Set or Stream.Append"},
	startsGoroutine: {"starts a goroutine", "use durable.Go"},
	usesChannel:     {"uses a channel", "use a durable.Future or a durable.Signal"},
	selects:         {"uses select", "use durable.Race"},
}

// effect is one such thing, and the calls that lead to it.
type effect struct {
	Kind  effectKind
	Chain []string
}

func (e effect) through(name string) effect {
	if name != "" {
		e.Chain = append([]string{name}, e.Chain...)
	}
	return e
}

func (e effect) String() string {
	text, chain := advice[e.Kind].does, e.Chain
	if len(chain) > 5 {
		chain = slices.Concat(chain[:2], []string{"..."}, chain[len(chain)-2:])
	}
	if len(chain) > 0 {
		text += " (" + strings.Join(chain, " -> ") + ")"
	}
	return text + ": " + advice[e.Kind].instead
}

type effectRule struct {
	kind effectKind
	// members matches the whole of a memberName.
	members *regexp.Regexp
}

func rule(kind effectKind, members string) effectRule {
	return effectRule{kind, regexp.MustCompile("^(" + members + ")$")}
}

var globalRandom = rule(drawsRandom, `(Int|Uint|Float)\w*|N|ExpFloat64|NormFloat64|Perm|Shuffle|Read|Seed`)

// knownEffects lists, by package, the functions whose source is not read or would not show their effect.
// The rest of the standard library counts as harmless.
var knownEffects = map[string][]effectRule{
	"time":         {rule(readsClock, `Now|Since|Until`), rule(waitsOnClock, `Sleep|After|AfterFunc|Tick|NewTimer|NewTicker`)},
	"context":      {rule(waitsOnClock, `With(Timeout|Deadline)(Cause)?`), rule(startsGoroutine, `AfterFunc`)},
	"sync":         {rule(startsGoroutine, `WaitGroup\.Go`)},
	"math/rand":    {globalRandom},
	"math/rand/v2": {globalRandom},
	"crypto/rand":  {rule(drawsRandom, `\w+`)},
	"hash/maphash": {rule(drawsRandom, `MakeSeed`)},
	"fmt":          {rule(prints, `Print(f|ln)?`), rule(doesIO, `Scan(f|ln)?`)},
	"log":          {rule(prints, `(Logger\.)?(Print|Fatal|Output)(f|ln)?`)},
	"log/slog":     {rule(prints, `(Debug|Info|Warn|Error)(Context)?|Log|LogAttrs`)},
	"os": {rule(doesIO, `(File|Root|Process)\.\w+|Ch\w+|(Create|Open|Read|Write|Remove|Mkdir|User|Get|Set)\w*|`+
		`Stat|Lstat|Rename|Link|Symlink|Lchown|Truncate|CopyFS|Pipe|TempDir|Hostname|Executable|Exit|`+
		`Environ|LookupEnv|ExpandEnv|Unsetenv|Clearenv|StartProcess|FindProcess`)},
	"os/exec":       {rule(doesIO, `Cmd\.(Run|Start|Wait|Output|CombinedOutput)|LookPath`)},
	"os/user":       {rule(doesIO, `Current|Lookup\w*`)},
	"io/ioutil":     {rule(doesIO, `ReadFile|ReadDir|WriteFile|Temp\w+`)},
	"path/filepath": {rule(doesIO, `Walk|WalkDir|Glob|Abs|EvalSymlinks`)},
	"syscall":       {rule(doesIO, `Open|Read|Write|Kill|Exec|Getpid|Getenv|(Raw)?Syscall\d*`)},
	"net":           {rule(doesIO, `(Dial|Listen|Lookup|Resolve)\w*|Interfaces|(Dialer|Resolver|\w*[cC]onn|\w*Listener)\.\w+`)},
	"net/http":      {rule(doesIO, `(Client\.)?(Get|Head|Post|PostForm|Do)|\w+\.RoundTrip|(Server\.)?ListenAndServe\w*`)},
	"net/rpc":       {rule(doesIO, `Dial\w*|Client\.\w+`)},
	"net/smtp":      {rule(doesIO, `SendMail|Dial|Client\.\w+`)},
	"crypto/tls":    {rule(doesIO, `Dial\w*|LoadX509KeyPair|(Dialer|Conn)\.\w+`)},
	"database/sql":  {rule(doesIO, `(DB|Conn|Tx|Stmt)\.\w+`)},

	"github.com/google/uuid": {rule(drawsRandom, `New|NewString|NewRandom|NewUUID|NewV6|NewV7`)},
}

func knownEffect(fn *types.Func) (effect, bool) {
	for _, rule := range knownEffects[pathOf(fn)] {
		if rule.members.MatchString(memberName(fn)) {
			return effect{Kind: rule.kind}, true
		}
	}
	return effect{}, false
}

// runsOnce reports whether a function runs its callback once in a process, as packages do to set themselves up.
func runsOnce(object types.Object) bool {
	return object != nil && pathOf(object) == "sync" && strings.HasPrefix(memberName(object), "Once")
}

// effectOfSyntax returns the effect that a node has by itself, whatever function it may call.
func (c *checker) effectOfSyntax(node ast.Node) (effect, bool) {
	switch node := node.(type) {
	case *ast.GoStmt:
		return effect{Kind: startsGoroutine}, true
	case *ast.SelectStmt:
		return effect{Kind: selects}, true
	case *ast.SendStmt:
		return effect{Kind: usesChannel}, true
	case *ast.UnaryExpr:
		return effect{Kind: usesChannel}, node.Op == token.ARROW
	case *ast.RangeStmt:
		return effect{Kind: usesChannel}, is[*types.Chan](c.TypesInfo.TypeOf(node.X))
	case *ast.CallExpr:
		switch c.builtinName(node) {
		case "close":
			return effect{Kind: usesChannel}, true
		case "print", "println":
			return effect{Kind: prints}, true
		case "":
			return c.effectOfArguments(node)
		}
	}
	return effect{}, false
}

// effectOfArguments catches a function that is harmless until it is handed a file or the system's random source.
func (c *checker) effectOfArguments(call *ast.CallExpr) (effect, bool) {
	for _, argument := range call.Args {
		var path, name string
		if object := c.objectOf(argument); object != nil {
			path, name = pathOf(object), object.Name()
		}
		switch t := c.TypesInfo.TypeOf(argument); {
		case path == "crypto/rand" && name == "Reader":
			return effect{drawsRandom, []string{"rand.Reader"}}, true
		case path == "os" && (name == "Stdout" || name == "Stderr"):
			return effect{prints, []string{"os." + name}}, true
		case isNamed(t, "os", "File") || isNamed(t, "net", "Conn"):
			return effect{doesIO, []string{displayName(typeNameOf(t))}}, true
		}
	}
	return effect{}, false
}
