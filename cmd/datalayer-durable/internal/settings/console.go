package settings

import (
	"cmp"
	"strconv"
	"strings"
)

// ForConsole reads the few settings that the console command has. A flag that is nil or empty was not given.
func ForConsole(e Environment, databaseURL, schema string, port *int) (Server, error) {
	if port != nil {
		e[AdminPortVariable] = strconv.Itoa(*port)
	}
	own, err := Parse[struct {
		Database  Database
		AdminPort int      `env:"DATALAYER_DURABLE_ADMIN_PORT" envDefault:"4407"`
		LogLevel  LogLevel `env:"LOG_LEVEL" envDefault:"warning"`
	}](e)
	database := own.Database
	database.Schema = cmp.Or(strings.TrimSpace(schema), database.Schema)
	if _, set := database.Source(); strings.TrimSpace(databaseURL) != "" || set == "" {
		database.URL, database.flag = strings.TrimSpace(databaseURL), "--database-url"
	}
	return Server{Database: database, Admin: Admin{Port: own.AdminPort}, LogLevel: own.LogLevel}, err
}
