# frozen_string_literal: true

module Ringprof
  # Rack middleware that times each request, and tags it with its method and route, or with what the
  # block returns:
  #
  #   use Ringprof::Middleware
  #   use(Ringprof::Middleware) { |env| { tenant: env['HTTP_X_TENANT'] } }
  class Middleware
    METHODS = %w[GET HEAD POST PUT PATCH DELETE OPTIONS].freeze
    # Rack does not know the route yet. Path segments that match this are treated as ids.
    ID = /\A(\d+|(?=.*\d)[\w-]{16,})(\.\w+)?\z|@|%40/
    MAX_ROUTES = 500
    MAX_ROUTE_BYTES = 256
    private_constant :METHODS, :ID, :MAX_ROUTES, :MAX_ROUTE_BYTES

    def initialize(app, &tags_for)
      @app = app
      @tags_for = tags_for
      @routes = {}
    end

    def call(env)
      tags = @tags_for ? @tags_for.call(env) : default_tags(env)
      span = Span.new(tags)
      status, headers, body = span.tagged { @app.call(env) }
      remember(tags['route'], status) unless @tags_for
      lazy_body = Body.new(body, span) if lazy?(body)
      [status, headers, lazy_body || body]
    ensure
      span&.finish unless lazy_body
    end

    # A body that does its work while the server reads it.
    class Body
      def initialize(body, span)
        @body = body
        @span = span
      end

      def each(&block)
        block ? @span.tagged { @body.each(&block) } : enum_for(:each)
      end

      def close
        @span.tagged { @body.close } if @body.respond_to?(:close)
      ensure
        @span.finish
      end
    end
    private_constant :Body

    private

    def lazy?(body)
      body.respond_to?(:each) && !body.respond_to?(:to_ary) && !body.respond_to?(:to_path)
    end

    def default_tags(env)
      path = "#{env['SCRIPT_NAME']}#{env['PATH_INFO']}".byteslice(0, MAX_ROUTE_BYTES).scrub
      route = path.split('/').map { |part| ID.match?(part) ? ':id' : part }.join('/')
      route = '/' if route.empty?
      route = 'other' unless @routes.size < MAX_ROUTES || @routes.key?(route)
      { 'method' => METHODS.include?(env['REQUEST_METHOD']) ? env['REQUEST_METHOD'] : 'other', 'route' => route }
    end

    # Requests for paths that don't exist must not count towards MAX_ROUTES.
    def remember(route, status)
      @routes[route] = true if status.to_i != 404 && @routes.size < MAX_ROUTES
    end
  end
end
