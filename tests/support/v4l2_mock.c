// A mock of the uvcvideo driver, loaded with LD_PRELOAD, so that the real cscore runs without a camera.
//
// A mock device is a regular file that is opened as /dev/../DIRECTORY/video. Deleting it unplugs the
// camera. The other files in DIRECTORY, which usb_camera.py maintains, may change at any time:
//
//   name        the product name
//   modes       one mode on each line, grouped by format and size: FOURCC WIDTH HEIGHT FPS
//   FOURCC      the bytes of every frame in that pixel format, such as MJPG
//   delay_ms    the age of a frame's timestamp when the frame is dequeued
//   frozen      while it is 1, no valid frame arrives
//   hang_IOCTL  milliseconds for which STREAMON, S_FMT or S_CTRL blocks before it fails
//   control_ID  a control's value, by hexadecimal id. Without the file it has its default
//   log         written by the mock: each stream start and each control write

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/videodev2.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

#define CALL_LIBC(function, ...) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))(__VA_ARGS__)
#define COUNT_OF(array) (sizeof(array) / sizeof(*(array)))
#define DEVICE_PREFIX "/dev/../"

enum { MAX_DESCRIPTORS = 1024, MAX_MODES = 32, BUFFER_COUNT = 4, BUFFER_BYTES = 4 << 20 };

typedef struct {
    uint32_t format, width, height, fps;
} Mode;

// An open device. Its descriptor is a timerfd, which becomes readable once per frame.
typedef struct {
    char directory[PATH_MAX];
    int node_fd;
    Mode mode;
    void *buffers[BUFFER_COUNT];
    unsigned frame_count;
} Device;

typedef struct {
    uint32_t id, type;
    const char *name;
    int minimum, maximum, default_value;
    uint32_t automatic_id; // The control is read-only unless this one has manual_value.
    int manual_value;
} Control;

// Sorted by id. The names are those of recent kernels.
static const Control CONTROLS[] = {
    {V4L2_CID_AUTO_WHITE_BALANCE, V4L2_CTRL_TYPE_BOOLEAN, "White Balance, Automatic", 0, 1, 1},
    {V4L2_CID_GAIN, V4L2_CTRL_TYPE_INTEGER, "Gain", 0, 255, 0},
    {V4L2_CID_WHITE_BALANCE_TEMPERATURE, V4L2_CTRL_TYPE_INTEGER, "White Balance Temperature", 2800,
     6500, 4600, V4L2_CID_AUTO_WHITE_BALANCE, 0},
    {V4L2_CID_EXPOSURE_AUTO, V4L2_CTRL_TYPE_MENU, "Auto Exposure", 0, 3, 3},
    {V4L2_CID_EXPOSURE_ABSOLUTE, V4L2_CTRL_TYPE_INTEGER, "Exposure Time, Absolute", 1, 5000, 157,
     V4L2_CID_EXPOSURE_AUTO, V4L2_EXPOSURE_MANUAL},
    {V4L2_CID_EXPOSURE_AUTO_PRIORITY, V4L2_CTRL_TYPE_BOOLEAN, "Exposure, Dynamic Framerate", 0, 1, 1},
    {V4L2_CID_FOCUS_ABSOLUTE, V4L2_CTRL_TYPE_INTEGER, "Focus, Absolute", 0, 250, 0,
     V4L2_CID_FOCUS_AUTO, 0},
    {V4L2_CID_FOCUS_AUTO, V4L2_CTRL_TYPE_BOOLEAN, "Focus, Automatic Continuous", 0, 1, 1},
};

static Device *devices[MAX_DESCRIPTORS];

static Device *get_device(int fd) { return fd >= 0 && fd < MAX_DESCRIPTORS ? devices[fd] : NULL; }

// ---- The files in the device's directory ----

static FILE *open_file(const Device *device, const char *name, const char *mode) {
    char path[PATH_MAX + NAME_MAX + 2];
    snprintf(path, sizeof path, "%s/%s", device->directory, name);
    return fopen(path, mode);
}

static size_t read_file(const Device *device, const char *name, void *data, size_t capacity) {
    FILE *file = open_file(device, name, "r");
    if (!file) return 0;
    size_t size = fread(data, 1, capacity, file);
    fclose(file);
    return size;
}

static int read_number(const Device *device, const char *name, int default_value) {
    char text[16] = "";
    return read_file(device, name, text, sizeof text - 1) ? atoi(text) : default_value;
}

static void write_text(const Device *device, const char *name, const char *mode, const char *format, ...) {
    FILE *file = open_file(device, name, mode);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(file, format, arguments);
    va_end(arguments);
    fclose(file);
}

static size_t read_modes(const Device *device, Mode *modes) {
    FILE *file = open_file(device, "modes", "r");
    size_t count = 0;
    while (count < MAX_MODES && fscanf(file, " %4c %u %u %u", (char *)&modes[count].format,
                                       &modes[count].width, &modes[count].height, &modes[count].fps) == 4)
        count++;
    fclose(file);
    return count;
}

// From here to `ioctl`, an int result is 0 or an errno value.

static int simulate_hang(const Device *device, const char *file_name) {
    int duration_ms = read_number(device, file_name, 0);
    if (!duration_ms) return 0;
    write_text(device, "log", "a", "%s\n", file_name);
    usleep(duration_ms * 1000);
    return ETIMEDOUT;
}

// ---- Modes ----

// The number of leading fields of a Mode that are compared.
typedef enum { BY_NOTHING = 0, BY_FORMAT = 1, BY_SIZE = 3, BY_FPS = 4 } Comparison;

static bool is_equal(const Mode *a, const Mode *b, Comparison comparison) {
    return !memcmp(a, b, comparison * sizeof(uint32_t));
}

// Replaces `*mode` by the one at `index`, among those that equal it by `filter` and differ by `key`.
static int enumerate_modes(const Device *device, Mode *mode, Comparison filter, Comparison key,
                           uint32_t index) {
    Mode modes[MAX_MODES];
    size_t count = read_modes(device, modes);
    for (size_t i = 0; i < count; i++) {
        bool is_duplicate = i > 0 && is_equal(&modes[i - 1], &modes[i], key);
        if (!is_duplicate && is_equal(&modes[i], mode, filter) && index-- == 0) {
            *mode = modes[i];
            return 0;
        }
    }
    return EINVAL;
}

// Like the driver, this substitutes a supported mode: the first with the format and size, or the first.
static void select_mode(Device *device, Mode requested) {
    Mode modes[MAX_MODES];
    size_t count = read_modes(device, modes);
    device->mode = modes[0];
    for (size_t i = count; i-- > 0;) {
        if (!is_equal(&modes[i], &requested, BY_SIZE)) continue;
        device->mode = modes[i];
        if (modes[i].fps == requested.fps) return;
    }
}

// ---- Controls ----

static const Control *find_control(uint32_t id) {
    for (size_t i = 0; i < COUNT_OF(CONTROLS); i++) {
        bool is_next = id & V4L2_CTRL_FLAG_NEXT_CTRL && CONTROLS[i].id > (id & V4L2_CTRL_ID_MASK);
        if (is_next || CONTROLS[i].id == id) return &CONTROLS[i];
    }
    return NULL;
}

static int access_control(const Device *device, uint32_t id, int *value, bool is_write) {
    const Control *control = find_control(id);
    if (!control) return EINVAL;
    char file_name[32];
    snprintf(file_name, sizeof file_name, "control_%x", id);
    if (is_write) {
        int automatic_value = control->manual_value;
        if (control->automatic_id) access_control(device, control->automatic_id, &automatic_value, false);
        if (automatic_value != control->manual_value) return EACCES;
        if (simulate_hang(device, "hang_S_CTRL")) return ETIMEDOUT;
        if (*value < control->minimum) *value = control->minimum;
        if (*value > control->maximum) *value = control->maximum;
        write_text(device, file_name, "w", "%d", *value);
        write_text(device, "log", "a", "%s = %d\n", control->name, *value);
    }
    *value = read_number(device, file_name, control->default_value);
    return 0;
}

static int query_control(struct v4l2_queryctrl *query) {
    const Control *control = find_control(query->id);
    if (!control) return EINVAL;
    *query = (struct v4l2_queryctrl){.id = control->id, .type = control->type, .minimum = control->minimum,
                                     .maximum = control->maximum, .step = 1,
                                     .default_value = control->default_value};
    strcpy((char *)query->name, control->name);
    return 0;
}

// ---- Streaming ----

static int set_frame_timer(int fd, long period_ns) {
    struct timespec period = {period_ns / 1000000000, period_ns % 1000000000};
    return timerfd_settime(fd, 0, &(struct itimerspec){period, period}, NULL) ? errno : 0;
}

static int start_stream(int fd, const Device *device) {
    const Mode *mode = &device->mode;
    if (simulate_hang(device, "hang_STREAMON")) return ETIMEDOUT;
    write_text(device, "log", "a", "stream %.4s %u %u %u\n", (const char *)&mode->format, mode->width,
               mode->height, mode->fps);
    return set_frame_timer(fd, 1000000000L / mode->fps);
}

static int dequeue_frame(int fd, Device *device, struct v4l2_buffer *buffer) {
    uint64_t expiration_count;
    if (read(fd, &expiration_count, sizeof expiration_count) < 0) return errno;
    char format_name[5] = "";
    memcpy(format_name, &device->mode.format, 4);
    buffer->index = device->frame_count++ % BUFFER_COUNT;
    buffer->bytesused = read_file(device, format_name, device->buffers[buffer->index], BUFFER_BYTES);
    buffer->flags = V4L2_BUF_FLAG_TIMESTAMP_MONOTONIC | V4L2_BUF_FLAG_TSTAMP_SRC_SOE;
    if (read_number(device, "frozen", 0)) buffer->flags |= V4L2_BUF_FLAG_ERROR;
    int64_t delay_us = read_number(device, "delay_ms", 0) * 1000L;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    int64_t time_us = now.tv_sec * 1000000L + now.tv_nsec / 1000 - delay_us;
    buffer->timestamp = (struct timeval){time_us / 1000000, time_us % 1000000};
    return 0;
}

static int handle_ioctl(int fd, Device *device, uint32_t request, void *argument) {
    struct stat node;
    if (fstat(device->node_fd, &node) || node.st_nlink == 0) return ENODEV;
    switch (request) {
    case VIDIOC_QUERYCAP: {
        struct v4l2_capability *capability = argument;
        *capability = (struct v4l2_capability){.capabilities = V4L2_CAP_VIDEO_CAPTURE | V4L2_CAP_STREAMING};
        read_file(device, "name", capability->card, sizeof capability->card - 1);
        return 0;
    }
    case VIDIOC_ENUM_FMT: {
        struct v4l2_fmtdesc *description = argument;
        Mode mode = {0};
        int error = enumerate_modes(device, &mode, BY_NOTHING, BY_FORMAT, description->index);
        description->pixelformat = mode.format;
        return error;
    }
    case VIDIOC_ENUM_FRAMESIZES: {
        struct v4l2_frmsizeenum *size = argument;
        Mode mode = {size->pixel_format};
        int error = enumerate_modes(device, &mode, BY_FORMAT, BY_SIZE, size->index);
        size->type = V4L2_FRMSIZE_TYPE_DISCRETE;
        size->discrete = (struct v4l2_frmsize_discrete){mode.width, mode.height};
        return error;
    }
    case VIDIOC_ENUM_FRAMEINTERVALS: {
        struct v4l2_frmivalenum *interval = argument;
        Mode mode = {interval->pixel_format, interval->width, interval->height};
        int error = enumerate_modes(device, &mode, BY_SIZE, BY_FPS, interval->index);
        interval->type = V4L2_FRMIVAL_TYPE_DISCRETE;
        interval->discrete = (struct v4l2_fract){1, mode.fps};
        return error;
    }
    case VIDIOC_G_FMT:
    case VIDIOC_S_FMT: {
        struct v4l2_pix_format *format = &((struct v4l2_format *)argument)->fmt.pix;
        if (request == VIDIOC_S_FMT) {
            if (simulate_hang(device, "hang_S_FMT")) return ETIMEDOUT;
            select_mode(device, (Mode){format->pixelformat, format->width, format->height});
        }
        format->pixelformat = device->mode.format;
        format->width = device->mode.width;
        format->height = device->mode.height;
        return 0;
    }
    case VIDIOC_G_PARM:
    case VIDIOC_S_PARM: {
        struct v4l2_captureparm *capture = &((struct v4l2_streamparm *)argument)->parm.capture;
        if (request == VIDIOC_S_PARM) {
            Mode mode = device->mode;
            mode.fps = capture->timeperframe.denominator / capture->timeperframe.numerator;
            select_mode(device, mode);
        }
        capture->capability = V4L2_CAP_TIMEPERFRAME;
        capture->timeperframe = (struct v4l2_fract){1, device->mode.fps};
        return 0;
    }
    case VIDIOC_QUERYCTRL:
        return query_control(argument);
    case VIDIOC_G_CTRL:
    case VIDIOC_S_CTRL: {
        struct v4l2_control *control = argument;
        return access_control(device, control->id, &control->value, request == VIDIOC_S_CTRL);
    }
    case VIDIOC_G_EXT_CTRLS:
    case VIDIOC_S_EXT_CTRLS: {
        struct v4l2_ext_control *control = ((struct v4l2_ext_controls *)argument)->controls;
        int value = control->value;
        int error = access_control(device, control->id, &value, request == VIDIOC_S_EXT_CTRLS);
        control->value = value;
        return error;
    }
    case VIDIOC_REQBUFS: // Only one descriptor can own the buffers.
        return flock(device->node_fd, LOCK_EX | LOCK_NB) ? EBUSY : 0;
    case VIDIOC_QUERYBUF: {
        struct v4l2_buffer *buffer = argument;
        buffer->length = BUFFER_BYTES;
        buffer->m.offset = buffer->index * BUFFER_BYTES;
        return 0;
    }
    case VIDIOC_QBUF:
        return 0;
    case VIDIOC_DQBUF:
        return dequeue_frame(fd, device, argument);
    case VIDIOC_STREAMON:
        return start_stream(fd, device);
    case VIDIOC_STREAMOFF:
        return set_frame_timer(fd, 0);
    }
    return ENOTTY;
}

// ---- The replaced libc functions ----

int ioctl(int fd, unsigned long request, ...) {
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    Device *device = get_device(fd);
    if (!device) return CALL_LIBC(ioctl, fd, request, argument);
    errno = handle_ioctl(fd, device, request, argument);
    return errno ? -1 : 0;
}

int open(const char *path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    int node_fd = CALL_LIBC(open, path, flags, va_arg(arguments, int));
    va_end(arguments);
    if (node_fd < 0 || strncmp(path, DEVICE_PREFIX, strlen(DEVICE_PREFIX))) return node_fd;
    Device *device = calloc(1, sizeof *device);
    device->node_fd = node_fd;
    strcpy(device->directory, path);
    *strrchr(device->directory, '/') = '\0';
    select_mode(device, (Mode){0});
    int fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    devices[fd] = device;
    return fd;
}

int open64(const char *path, int flags, ...) __attribute__((alias("open")));

void *mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset) {
    Device *device = get_device(fd);
    if (!device) return CALL_LIBC(mmap, address, length, protection, flags, fd, offset);
    return device->buffers[offset / BUFFER_BYTES] =
               CALL_LIBC(mmap, NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

int close(int fd) {
    Device *device = get_device(fd);
    if (device) {
        devices[fd] = NULL;
        CALL_LIBC(close, device->node_fd);
        free(device);
    }
    return CALL_LIBC(close, fd);
}
