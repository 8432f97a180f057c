package admission_test

import (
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
