# Each broker's driver is a module of its own, built if pkg-config finds its libraries.
# To choose them yourself: make BROKERS='kafka redis'

LIBRARIES_amqp = librabbitmq openssl
LIBRARIES_kafka = rdkafka
LIBRARIES_mqtt = libmosquitto openssl
LIBRARIES_nats = openssl
LIBRARIES_redis = hiredis openssl

ALL_BROKERS = $(basename $(notdir $(wildcard src/brokers/*.c)))
BROKERS := $(foreach broker,$(ALL_BROKERS),$(shell pkg-config --exists $(LIBRARIES_$(broker)) && echo $(broker)))
BROKER_MODULES = $(BROKERS:%=$(EXTENSION)_%$(DLSUFFIX))
TLS = src/brokers/parts/tls.o
WIRE = src/brokers/parts/wire.o $(TLS)
PARTS = $(patsubst %.c,%.o,$(wildcard src/brokers/parts/*.c))

clean: clean-brokers
all: $(BROKER_MODULES)
install: install-brokers
uninstall: uninstall-brokers

src/brokers/%.o: override CPPFLAGS += $(shell pkg-config --cflags $(foreach broker,$(BROKERS),$(LIBRARIES_$(broker))))
$(BROKERS:%=src/brokers/%.o) $(PARTS): $(HEADERS) $(wildcard src/brokers/*/*.h)

$(EXTENSION)_amqp$(DLSUFFIX): src/brokers/parts/amqp_alarm.o src/brokers/parts/amqp_frames.o $(WIRE)
$(EXTENSION)_mqtt$(DLSUFFIX): $(TLS)
$(EXTENSION)_nats$(DLSUFFIX): src/brokers/parts/nats_login.o $(WIRE)
$(EXTENSION)_redis$(DLSUFFIX): $(WIRE)

$(BROKER_MODULES): $(EXTENSION)_%$(DLSUFFIX): src/brokers/%.o
	$(CC) $(CFLAGS) -shared -o $@ $^ $(LDFLAGS) $(LDFLAGS_SL) -pthread \
		-Wl,--version-script=src/exports.map $(shell pkg-config --libs $(LIBRARIES_$*))

.PHONY: clean-brokers install-brokers uninstall-brokers
clean-brokers:
	rm -f $(PARTS)

install-brokers: $(BROKER_MODULES) installdirs
	$(if $(BROKERS),$(INSTALL_SHLIB) $(BROKER_MODULES) '$(DESTDIR)$(pkglibdir)/')

uninstall-brokers:
	rm -f $(ALL_BROKERS:%='$(DESTDIR)$(pkglibdir)/$(EXTENSION)_%$(DLSUFFIX)')
