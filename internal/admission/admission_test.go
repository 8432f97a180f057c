package admission_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kalends/kalends/internal/admission"
)

func TestOverloadIsRefusedAndPasses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		handler := admission.Limit(3, time.Second, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/slow" {
				<-release
			}
		}))
		send := func(method, path string, size int) *httptest.ResponseRecorder {
			response := httptest.NewRecorder()
			handler.ServeHTTP(response, httptest.NewRequest(method, path, strings.NewReader(strings.Repeat("x", size))))
			return response
		}
		go send(http.MethodPost, "/slow", 2<<20)
		synctest.Wait()
		require.Equal(t, http.StatusOK, send(http.MethodPost, "/", 10).Code, "a small write fits beside a large one")

		refused := send(http.MethodPost, "/", 2<<20)
		require.Equal(t, http.StatusServiceUnavailable, refused.Code)
		require.Equal(t, "1", refused.Header().Get("Retry-After"))
		require.Equal(t, http.StatusOK, send(http.MethodGet, "/", 2<<20).Code, "reads have slots of their own")

		time.AfterFunc(time.Second/2, func() { close(release) })
		require.Equal(t, http.StatusOK, send(http.MethodPost, "/", 9<<20).Code, "a short wait is no refusal")
	})
}

func TestASmallBodyThatUnpacksToMuchIsALargeWrite(t *testing.T) {
	zipped := func(size int) string {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, err := w.Write(make([]byte, size))
		require.NoError(t, err)
		require.NoError(t, w.Close())
		return packed.String()
	}
	synctest.Test(t, func(t *testing.T) {
		handler := admission.Limit(16, time.Second, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/slow" {
				<-t.Context().Done()
			}
			_, _ = io.Copy(w, r.Body)
		}))
		send := func(path, body string) *httptest.ResponseRecorder {
			response := httptest.NewRecorder()
			handler.ServeHTTP(response, httptest.NewRequest(http.MethodPost, path, strings.NewReader(body)))
			return response
		}
		go send("/slow", zipped(4<<20))
		synctest.Wait()
		for _, body := range []string{zipped(4 << 20), "PAR1 and so on"} {
			require.Equal(t, http.StatusServiceUnavailable, send("/", body).Code)
		}
		for _, body := range []string{"", "m", "m v=1", zipped(1 << 20), "\x1f\x8b is not gzip"} {
			require.Equal(t, body, send("/", body).Body.String())
		}
	})
}
