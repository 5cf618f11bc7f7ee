// Command shop stands in for the service that `countersign init` describes. It prints every call that reaches it.
//
//	go run ./examples/shop [HOST:PORT]
package main

import (
	"cmp"
	"encoding/json"
	"flag"
	"io"
	"log"
	"net"
	"net/http"
	"os"
)

func main() {
	flag.Parse()
	log.SetFlags(0)
	log.SetOutput(os.Stdout)
	port, err := net.Listen("tcp", cmp.Or(flag.Arg(0), "127.0.0.1:9000"))
	if err != nil {
		log.Fatalf("%v: name another address, here and in countersign.yaml", err)
	}
	log.Printf("The shop is listening on http://%s", port.Addr())
	http.HandleFunc("GET /orders/{id}", func(w http.ResponseWriter, r *http.Request) {
		log.Printf("The shop looked up the order %q", r.PathValue("id"))
		reply(w, map[string]string{"order_id": r.PathValue("id"), "status": "late"})
	})
	http.HandleFunc("POST /refunds", func(w http.ResponseWriter, r *http.Request) {
		refund, err := io.ReadAll(r.Body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		log.Printf("The shop refunded %q", refund)
		reply(w, map[string]string{"status": "refunded"})
	})
	log.Fatal(http.Serve(port, nil))
}

func reply(w http.ResponseWriter, body map[string]string) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body)
}
