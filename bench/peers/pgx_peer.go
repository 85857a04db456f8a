// pgx: a Batch, with the default statement cache.
// bench/harness/peer.c describes the talk with the benchmark.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

type tally struct{ affected, checksum int64 }

var payloads [26]string

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func read(conn *pgx.Conn, sql string, keys []int64) (seen tally) {
	batch := &pgx.Batch{}
	for _, key := range keys {
		batch.Queue(sql, key)
	}
	results := conn.SendBatch(context.Background(), batch)
	var id int64
	var payload string
	for range keys {
		rows, err := results.Query()
		must(err)
		for rows.Next() {
			must(rows.Scan(&id, &payload))
			seen.checksum += id + int64(len(payload)) + int64(payload[len(payload)-1])
		}
		must(rows.Err())
		seen.affected += rows.CommandTag().RowsAffected()
	}
	must(results.Close())
	return seen
}

func write(conn *pgx.Conn, sql string, keys []int64) (seen tally) {
	batch := &pgx.Batch{}
	for _, key := range keys {
		batch.Queue(sql, key, payloads[key%int64(len(payloads))])
	}
	results := conn.SendBatch(context.Background(), batch)
	for range keys {
		tag, err := results.Exec()
		must(err)
		seen.affected += tag.RowsAffected()
	}
	must(results.Close())
	return seen
}

func main() {
	for i := range payloads {
		payloads[i] = strings.Repeat(string(rune('a'+i)), 100)
	}
	conn, err := pgx.Connect(context.Background(), "")
	must(err)

	orders := bufio.NewScanner(os.Stdin)
	for orders.Scan() {
		words := strings.Fields(orders.Text())
		keys := make([]int64, len(words)-1)
		for i := range keys {
			keys[i], err = strconv.ParseInt(words[i+1], 10, 64)
			must(err)
		}
		run := write
		if words[0] == "lookup" {
			run = read
		}
		start := time.Now()
		seen := run(conn, os.Args[1], keys)
		fmt.Println(time.Since(start).Nanoseconds(), seen.affected, seen.checksum)
	}
	must(orders.Err())
	must(conn.Close(context.Background()))
}
