// Package localtemporal runs a Temporal server and its Web UI inside this process, for kalends dev and for tests.
// It is the only package that links them, which takes minutes to compile.
package localtemporal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/server/common/authorization"
	"go.temporal.io/server/common/cluster"
	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/dynamicconfig"
	"go.temporal.io/server/common/log"
	"go.temporal.io/server/common/membership/static"
	"go.temporal.io/server/common/metrics"
	"go.temporal.io/server/common/primitives"
	"go.temporal.io/server/temporal"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/kalends/kalends/internal/process/devstack/child"
	"github.com/kalends/kalends/internal/process/devstack/localpg"
)

const (
	clusterName = "active"
	// Closed workflows can be read in the Web UI for at most this long.
	historyRetention = 72 * time.Hour
)

// Options say where a server keeps its state and listens.
type Options struct {
	Postgres  *localpg.Server
	Namespace string    // created if it is missing
	Port      int       // taken if it is free
	Log       io.Writer // gets the server's warnings
}

// Server is a running Temporal.
type Server struct {
	// Address is the frontend's host:port.
	Address string

	server     temporal.Server
	disconnect func() error
}

// Start brings the server's databases up to date, runs it, and waits until the namespace can be used.
func Start(ctx context.Context, options Options) (*Server, error) {
	encoder := zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig())
	core := zapcore.NewTee(
		zapcore.NewCore(encoder, zapcore.Lock(zapcore.AddSync(options.Log)), zapcore.WarnLevel),
		// After a fatal error, such as a port that was taken meanwhile, the server ends this whole process.
		zapcore.NewCore(encoder, zapcore.Lock(os.Stderr), zapcore.FatalLevel),
	)
	// The server goes on logging for a moment after it has stopped and its log is closed.
	logger := log.NewZapLogger(zap.New(core, zap.ErrorOutput(zapcore.AddSync(io.Discard))))
	persistence, err := preparePersistence(ctx, options.Postgres, logger)
	if err != nil {
		return nil, fmt.Errorf("prepare Temporal's databases: %w", err)
	}
	ports, err := child.Ports(options.Port, 0, 0, 0)
	if err != nil {
		return nil, err
	}
	s := &Server{Address: child.Address(ports[0])}
	services := map[string]config.Service{}
	hosts := map[primitives.ServiceName]static.Hosts{}
	for i, name := range []primitives.ServiceName{
		primitives.FrontendService, primitives.HistoryService, primitives.MatchingService, primitives.WorkerService,
	} {
		services[string(name)] = config.Service{RPC: config.RPC{GRPCPort: ports[i], BindOnIP: "127.0.0.1"}}
		hosts[name] = static.SingleLocalHost(child.Address(ports[i]))
	}
	s.server, err = temporal.NewServer(
		temporal.WithConfig(&config.Config{
			Persistence:  persistence,
			Services:     services,
			PublicClient: config.PublicClient{HostPort: s.Address},
			ClusterMetadata: &cluster.Config{
				FailoverVersionIncrement: 10,
				MasterClusterName:        clusterName,
				CurrentClusterName:       clusterName,
				ClusterInformation: map[string]cluster.ClusterInformation{
					clusterName: {Enabled: true, InitialFailoverVersion: 1, RPCAddress: s.Address},
				},
			},
		}),
		temporal.ForServices(temporal.DefaultServices),
		temporal.WithStaticHosts(hosts),
		temporal.WithLogger(logger),
		temporal.WithAuthorizer(authorization.NewNoopAuthorizer()),
		temporal.WithCustomMetricsHandler(metrics.NoopMetricsHandler),
		temporal.WithDynamicConfigClient(tuning()),
	)
	if err == nil {
		err = s.server.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("start Temporal: %w", err)
	}
	conn, err := grpc.NewClient(s.Address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return nil, errors.Join(err, s.server.Stop())
	}
	service := workflowservice.NewWorkflowServiceClient(conn)
	pruning, stop := context.WithCancel(context.WithoutCancel(ctx))
	s.disconnect = func() error { stop(); return conn.Close() }
	if err := register(ctx, service, options.Namespace); err != nil {
		return nil, errors.Join(fmt.Errorf("create the Temporal namespace %q: %w", options.Namespace, err), s.Stop())
	}
	go keepPruned(pruning, service, options.Namespace, zap.New(core))
	return s, nil
}

func tuning() dynamicconfig.StaticClient {
	return dynamicconfig.StaticClient{
		// The server would ask its makers for news.
		dynamicconfig.EnableServerVersionCheck.Key(): false,
		// At the default of 20, every step of a workflow waits 50 ms.
		dynamicconfig.TransferProcessorMaxPollRPS.Key(): 1000,
		// Partitions spread a queue over machines. On one they only add hops.
		dynamicconfig.MatchingNumTaskqueueReadPartitions.Key():  1,
		dynamicconfig.MatchingNumTaskqueueWritePartitions.Key(): 1,
		// A rollup's passes share an id, and one may follow another at once.
		dynamicconfig.WorkflowIdReuseMinimalInterval.Key(): time.Duration(0),
	}
}

func register(ctx context.Context, service workflowservice.WorkflowServiceClient, namespace string) error {
	_, err := service.RegisterNamespace(ctx, &workflowservice.RegisterNamespaceRequest{
		Namespace: namespace, WorkflowExecutionRetentionPeriod: durationpb.New(historyRetention),
	}, grpc.WaitForReady(true))
	if err != nil && status.Code(err) != codes.AlreadyExists {
		return err
	}
	for {
		_, err := service.CountWorkflowExecutions(ctx, &workflowservice.CountWorkflowExecutionsRequest{Namespace: namespace})
		if status.Code(err) != codes.NotFound {
			return err
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// Stop shuts the server down.
func (s *Server) Stop() error { return errors.Join(s.disconnect(), s.server.Stop()) }
